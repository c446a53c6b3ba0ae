// Users' text enters the page only as text nodes, never as markup.
"use strict";
const PAGE_SIZE = 20;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
let matches = [];
let first = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const view = () => data.views[$("view").value];
const badge = (model) => element("span", `badge m${model % 8}`, model + 1);
const span = ([text, utterance, start, inName, exact, f1, problem, raw]) =>
  ({ text, utterance, start, inName, exact, f1, problem, raw });

// Without spaces, "don't" finds the data's "do n't".
const searchable = (text) => text.toLowerCase().replace(/\s+/g, "").replaceAll("’", "'");
const dialogueTexts = [];
function dialogueText(index) {
  return (dialogueTexts[index] ??= searchable(data.dialogues[index].map((turn) => data.turns[turn].join(":")).join("|")));
}

function chooseView() {
  const used = [...new Set(view().questions.flatMap((question) => question.groups))];
  const label = (group) => data.groups[group].join(": ");
  used.sort((a, b) => label(a).localeCompare(label(b), "en", { numeric: true }));
  $("slice").replaceChildren(new Option("All", ""), ...used.map((group) => new Option(label(group), group)));
  const models = view().models.map((model, position) => new Option(data.models[model], position));
  $("model").replaceChildren(new Option("Any model", "any"), new Option("Every model", "every"), ...models);
}

function filter() {
  const [group, outcome, who] = [$("slice").value, $("outcome").value, $("model").value];
  const words = searchable($("search").value);
  const fits = (answer) => Boolean(span(answer).exact) === (outcome === "right");
  const judged = (answers) => (who === "any" ? answers.some(fits) : who === "every" ? answers.every(fits) : fits(answers[who]));
  const mentions = (question) =>
    searchable([question.id, question.text, ...question.answers.map(([text]) => text)].join("|")).includes(words) ||
    dialogueText(question.dialogue).includes(words);
  matches = view().questions.filter(
    (question) =>
      (!group || question.groups.includes(Number(group))) &&
      (!outcome || judged(question.answers)) &&
      (!$("disagree").checked || question.split) &&
      (!words || mentions(question)),
  );
  show(0);
}

function show(start) {
  first = start;
  const page = matches.slice(first, first + PAGE_SIZE);
  const [found, total] = [matches.length, view().questions.length].map((n) => n.toLocaleString("en"));
  const range = matches.length > PAGE_SIZE ? `, showing ${first + 1} to ${first + page.length}` : "";
  $("count").textContent = `${found} of ${total} questions${range}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE_SIZE >= matches.length;
  $("questions").replaceChildren(...page.map(entry));
  if (page.length) $("questions").firstChild.open = true;
}

function verdict(answer) {
  const node = element("span", answer.exact ? "right" : "wrong", answer.exact ? "✓" : "✗");
  node.role = "img";
  node.ariaLabel = answer.exact ? "right" : "wrong";
  return node;
}

function entry(question) {
  const answers = question.answers.map((answer, position) => ({ ...span(answer), model: view().models[position] }));
  const verdicts = answers.map((answer) => element("span", "", badge(answer.model), verdict(answer)));
  const details = element("details", "", element("summary", "", element("span", "verdicts", ...verdicts), question.text));
  const fill = () => {
    const gold = question.gold.map(span);
    const turns = conversation(question, [...gold, ...answers]);
    details.append(element("div", "case", answerList(question, gold, answers), turns));
    const marked = turns.querySelector("mark, .added");
    if (marked) turns.scrollTop = marked.closest("li").offsetTop - 60;
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function answerList(question, gold, answers) {
  const list = element("dl", "", element("dt", "", "Gold"));
  for (const { text } of gold) list.append(element("dd", "", element("mark", "gold", text)));
  if (!gold.length) list.append(element("dd", "", element("i", "", "no answer")));
  for (const answer of answers) {
    const said = answer.text || element("i", "", answer.problem ?? "no answer");
    const place = answer.start !== null ? `, utterance ${answer.utterance}` : answer.text ? ", not marked in the dialogue" : "";
    const about = `F1 ${answer.f1}${place}${answer.raw ? `\nReply: ${answer.raw}` : ""}`;
    list.append(element("dt", "", badge(answer.model), data.models[answer.model]));
    list.append(element("dd", "", verdict(answer), " ", said, element("small", "", about)));
  }
  const groups = question.groups.map((group) => data.groups[group].join(": "));
  list.append(element("dt", "", question.id), element("dd", "", element("small", "", groups.join(" · "))));
  return list;
}

function conversation(question, spans) {
  const items = data.dialogues[question.dialogue].map((turn, index) => {
    const [speakers, text] = data.turns[turn];
    const here = spans.filter((s) => s.utterance === index && s.start !== null);
    const holds = (name, s) => [...name].slice(s.start).join("").toLowerCase().startsWith(s.text.toLowerCase());
    const names = speakers.flatMap((name, k) => [k ? ", " : "", ...marked(name, here.filter((s) => s.inName && holds(name, s)))]);
    const added = question.added.includes(index);
    const direction = speakers[0] === "#NOTE#" && !here.some((s) => s.inName);
    const label = direction ? "" : element("b", "", ...names, added ? element("span", "wrong", " · distractor") : "");
    const kind = `bubble${added ? " added" : ""}${direction ? " direction" : ""}`;
    return element("li", "", element("small", "", index), element("div", kind, label, ...marked(text, here.filter((s) => !s.inName))));
  });
  const list = element("ol", "conversation", ...items);
  list.tabIndex = 0;
  list.ariaLabel = "Dialogue";
  return list;
}

// Spans may overlap, so the text is cut at every edge. Offsets count code points, as Python's do.
function marked(text, spans) {
  const characters = [...text];
  const end = (s) => s.start + [...s.text].length;
  const edges = [...new Set([0, characters.length, ...spans.flatMap((s) => [s.start, end(s)])])].sort((a, b) => a - b);
  return edges.slice(1).flatMap((stop, k) => {
    const piece = characters.slice(edges[k], stop).join("");
    const over = spans.filter((s) => s.start < stop && stop <= end(s));
    const predicted = over.filter((s) => "model" in s);
    const classes = [over.length > predicted.length ? "gold" : "", predicted.length ? `predicted m${predicted[0].model % 8}` : ""];
    const ending = predicted.filter((s) => end(s) === stop).map((s) => badge(s.model));
    return [over.length ? element("mark", classes.join(" ").trim(), piece) : piece, ...ending];
  });
}

$("metric").onchange = (event) => (document.documentElement.dataset.metric = event.target.value);
$("theme").onchange = (event) => (document.documentElement.style.colorScheme = event.target.value);
if (data.views.length) {
  $("view").append(...data.views.map(({ title }, index) => new Option(title, index)));
  $("filters").oninput = (event) => {
    if (event.target === $("view")) chooseView();
    filter();
  };
  $("filters").onsubmit = (event) => event.preventDefault();
  $("previous").onclick = () => show(first - PAGE_SIZE);
  $("next").onclick = () => show(first + PAGE_SIZE);
  document.onkeydown = (event) => {
    if (event.key === "/" && event.target !== $("search")) {
      event.preventDefault();
      $("search").focus();
    }
  };
  chooseView();
  filter();
}
