// The chosen metric and baselines, and the links between the page's parts.
const boards = [...document.querySelectorAll(".board")];

function showMetric() {
  const metric = [...$("metric").options].some(({ value }) => value === chosen("metric")) ? chosen("metric") : "f1";
  $("metric").value = metric;
  for (const node of document.querySelectorAll("[data-only]")) node.hidden = node.dataset.only !== metric;
  boards.forEach((board, number) => showBoard(board, number, metric));
}

function showBoard(board, number, metric) {
  const baseline = data.tests[number][chosen(`baseline${number}`)] ? chosen(`baseline${number}`) : "0";
  const tests = data.tests[number][baseline][metric] ?? {};
  const cell = (row) => [...row.cells].find((own) => own.dataset.metric === metric);
  const mean = (row) => Number(cell(row)?.dataset.mean ?? -1);
  const rows = [...board.querySelectorAll("tr[data-system]")].sort((a, b) => mean(b) - mean(a));
  for (const row of rows) {
    const [difference, words] = tests[row.dataset.system] ?? ["", row.dataset.system === baseline ? "baseline" : "not tested"];
    row.querySelector(".against").replaceChildren(`${difference} `, element("small", "", words));
  }
  board.querySelector("tbody").prepend(...rows);
  board.querySelector(".baseline").value = baseline;
  for (const button of board.querySelectorAll("thead button")) {
    button.parentElement.setAttribute("aria-sort", button.value === metric ? "descending" : "none");
  }
}

function chooseMetric({ target }) {
  remember("metric", target.value);
  showMetric();
}

$("metric").onchange = chooseMetric;
$("theme").onchange = ({ target }) => (document.documentElement.dataset.theme = target.value);
boards.forEach((board, number) => {
  for (const button of board.querySelectorAll("thead button")) button.onclick = chooseMetric;
  board.querySelector(".baseline").onchange = ({ target }) => {
    remember(`baseline${number}`, target.value);
    showMetric();
  };
});
// A section's link must not replace the filters in the address.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
  };
}
// A link to some questions sets the filters, and keeps the metric and the baselines.
for (const link of document.querySelectorAll("a.lead")) {
  link.onclick = (event) => {
    event.preventDefault();
    const wanted = new URLSearchParams(link.hash.slice(1));
    for (const name of [...FILTERS, "question"]) remember(name, wanted.get(name));
    restoreExplorer();
  };
}
window.onhashchange = () => {
  state = new URLSearchParams(location.hash.slice(1));
  showMetric();
  restoreExplorer();
};
showMetric();
restoreExplorer();
