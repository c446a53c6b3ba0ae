"""The logs of WhatsApp, Zoom's chat and IRC."""

import re

from dqbench.data.transcripts.labels import DATE, STAMP, TIME
from dqbench.data.transcripts.reading import Lines, Reading
from dqbench.dialogue import NOTE

# iOS puts this mark before whatever the app wrote itself.
_APP = "\u200e"
WHATSAPP = re.compile(rf"{_APP}?(?:\[(?:{DATE},? {TIME}|{TIME},? {DATE})\] |{DATE},? {TIME} [-–] )(?P<rest>.*)")
_WHATSAPP_EVENT = re.compile(r' (?:changed|created|added|removed|pinned) |["“]')
_NO_WORDS = re.compile(rf"{_APP}.*|<[^<>]*>|(?:This message was deleted|You deleted this message)\.?|null|")
_EDITED = re.compile(rf"{_APP}?<This message was edited>$")
_INVISIBLE = dict.fromkeys(map(ord, "\u200e\u202a\u202c\u2068\u2069"))

ZOOM = re.compile(rf"(?:{DATE} )?{TIME}\s+From\s+(?P<name>[^:]{{1,80}}?)(?:\s+[Tt]o\s+[^:]{{1,100}}?)?\s?:(?P<text>.*)")
_REACTION = re.compile(r'(?:Reacted to|Removed an? \S+ reaction from) ".*')
_REPLY = re.compile(r'Replying to ".*":?')

IRC = re.compile(
    rf"(?:{STAMP}\s*)?<[ @+%~&]?(?P<name>[^\s<>]+)>(?P<text>\s.*|)"
    rf"|{DATE} {TIME}\t[@+%~&]?(?P<nick>[\w\[\]^`{{|}}][^\s:]*)\t(?P<said>.*)"  # WeeChat's
)
_IRC_ACTION = re.compile(rf"(?:{STAMP}\s*)?\*\s+(?P<text>.*)")
_IRC_EVENT = re.compile(
    rf"(?:{STAMP}\s*)?(?:===|-!-|\*\*\*|-->|<--|--|-\S+-\s"
    r"|\* .*\b(?:has (?:joined|left|quit)|is now known as|sets mode)\b)"
)


def read_whatsapp(lines: Lines, reading: Reading) -> None:
    for _, line in lines:
        if not (message := WHATSAPP.fullmatch(line)):
            reading.join(_EDITED.sub("", line))
            continue
        name, colon, text = f"{message['rest']} ".partition(": ")
        if not colon or _WHATSAPP_EVENT.search(name) or _NO_WORDS.fullmatch(text.strip() or "."):
            reading.drop()
        else:
            reading.say(name.translate(_INVISIBLE).lstrip("~"), _EDITED.sub("", text.strip()).translate(_INVISIBLE))


def read_zoom(lines: Lines, reading: Reading) -> None:
    """The words follow on the name's line, or below it."""
    speaker = None
    for _, line in lines:
        if message := ZOOM.fullmatch(line):
            speaker, line = message["name"], message["text"].strip()
        if not line or (speaker and _REPLY.fullmatch(line)):
            reading.skip()
            continue
        if speaker and _REACTION.fullmatch(line):
            reading.drop()
        elif speaker:
            reading.say(speaker, line)
        else:
            reading.join(line)
        speaker = None


def read_irc(lines: Lines, reading: Reading) -> None:
    """An action, as in "* ana waves", is a stage direction."""
    for number, line in lines:
        message = IRC.fullmatch(line)
        if message and (text := (message["text"] or message["said"] or "").strip()):
            reading.say(message["name"] or message["nick"], text)
        elif message or _IRC_EVENT.match(line):
            reading.drop()
        elif action := _IRC_ACTION.fullmatch(line):
            reading.say(NOTE, action["text"])
        else:
            reading.doubt(number, line, "is neither a message nor a known event, so it was dropped.")
            reading.drop()
