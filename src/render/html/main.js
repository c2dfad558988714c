// Builds the page, and handles what applies to all of it.

function redrawAll() {
  for (const panel of page.panels) {
    panel.draw();
    panel.ranks?.draw();
  }
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  redrawAll();
}

function toggleTheme() {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

function showChange(change, lines) {
  page.panels.forEach((panel, i) => {
    const entry = panel.entry(change.sides[i].session, change.sides[i].space);
    if (!entry) return;
    panel.open(entry);
    panel.pickMoment(PEAK);
    panel.select(lines[i]?.place ? panel.space.findLine(lines[i]) : null);
    panel.body.scrollIntoView();
  });
  shareScale();
}

function bindControls() {
  const [search, folding, keys] = ["search", "fold", "keys"].map((id) =>
    document.getElementById(id),
  );
  search.addEventListener("input", () => {
    page.query = search.value.trim().toLowerCase();
    page.panels.forEach((panel) => panel.filter());
  });
  folding.addEventListener("change", () => {
    page.fold = folding.checked;
    redrawAll();
  });
  document.getElementById("theme").addEventListener("click", toggleTheme);
  document.getElementById("help").addEventListener("click", () => keys.showModal());

  const everywhere = (method, argument) => () =>
    page.panels.forEach((panel) => panel[method](argument));
  document.addEventListener("keydown", (event) => {
    if (event.target === search || event.target.matches("select") || keys.open) return;
    dispatchKey(event, {
      "/": () => search.focus(),
      "?": () => keys.showModal(),
      "[": () => page.panels[0].turn(-1),
      "]": () => page.panels[0].turn(1),
      p: everywhere("pickMoment", PEAK),
      o: everywhere("pickMoment", OOM),
      e: everywhere("pickMoment", END),
      f: everywhere("showView", "flame"),
      g: everywhere("showView", "graph"),
      l: () => folding.click(),
      t: toggleTheme,
      Escape: everywhere("select", null),
    });
  });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches);

document.addEventListener("DOMContentLoaded", () => {
  const { runs, changes, version } = readBlock("report");
  const pair = runs.length > 1;
  page.panels = runs.map((run, i) => new Panel(run, i, pair && ["before", "after"][i]));
  document.title = `${briefTitle(runs.at(-1))} · Floodmark`;
  document.body.classList.toggle("pair", pair);
  show(
    document.querySelector("main"),
    pair && changesCard(changes, showChange),
    el(
      "div.panels",
      {},
      page.panels.map((panel) => panel.node),
    ),
    el("footer.dim", {}, `Floodmark ${version}. ~ marks an estimate: small blocks are sampled.`),
  );
  page.panels.forEach((panel) => panel.start());
  const [lead] = [...page.panels].sort((a, b) => interest(b.current) - interest(a.current));
  if (pair && lead.current) lead.choose(lead.current);
  bindControls();
});
