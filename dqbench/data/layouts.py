"""Recognise which layout a file's objects are in, and hand them to its reader."""

from collections.abc import Iterator, Sequence

from dqbench.data import friendsqa, molweni, native, squad
from dqbench.data.build import Remarks
from dqbench.data.records import Record
from dqbench.dialogue import Example


def read(records: Sequence[Record], remarks: Remarks) -> Iterator[Example]:
    if records[0].has("context") and records[0].has("question"):
        yield from squad.read_rows(records)
        return
    for index, record in enumerate(records):
        if record.has("edus"):
            yield from molweni.read(record, f"dialogue-{index}", remarks)
        elif isinstance(record.raw("data"), dict):
            data = record.child("data")
            for number, dialogue in enumerate(data.children("dialogues")):
                yield from molweni.read(dialogue, f"{data.optional('title', str) or 'dialogue'}-{number}", remarks)
        elif record.has("data"):
            for number, article in enumerate(record.children("data")):
                yield from _article(article, number, remarks)
        elif record.has("paragraphs"):
            yield from _article(record, index, remarks)
        elif record.has("utterances") or record.has("questions"):
            yield from native.read(record)
        else:
            raise record.error(
                "this is not a dialogue in our format or in FriendsQA's, Molweni's or SQuAD's. "
                "Ours needs 'id', 'utterances' and 'questions': see docs/data.md."
            )


def _article(article: Record, number: int, remarks: Remarks) -> Iterator[Example]:
    title = article.optional("title", str) or f"article-{number}"
    for index, paragraph in enumerate(article.children("paragraphs")):
        if friendsqa.utterances_key(paragraph):
            yield from friendsqa.read(paragraph, f"{title}-{index}" if index else title, remarks)
        else:
            yield from squad.read(paragraph, f"{title}-{index}")
