// What changed between two runs.

const FIRST_CHANGES = 12;

function changeRow(change, scale, onShow) {
  const { before, after, earlier, later } = change;
  const line = later ?? earlier;
  const delta = before === null || after === null ? null : after - before;
  const sign = delta > 0 ? "+" : "−";
  const width = `${(50 * Math.abs(delta ?? 0)) / scale}%`;
  const bar = delta > 0 ? { width, "margin-left": "50%", background: LINE_COLORS[5] } : { width, "margin-left": `calc(50% - ${width})`, background: LINE_COLORS[0] };
  const moved = earlier && later && earlier.place !== later.place;
  return el(line ? "tr" : "tr.total", pressable("", () => onShow(change)),
    el("td", {}, change.space),
    bytesCell(before, change.estimated),
    bytesCell(after, change.estimated),
    el("td.number", {}, delta === null ? "unknown" : delta ? sign + bytesText(Math.abs(delta), change.estimated) : "same"),
    el("td.share", {}, el("span.bar", {}, el("span", { style: bar }))),
    line ? placeCell(line) : el("td", {}, `peak ${change.level}`),
    line ? el("td.source", {}, moved && el("span.tag", {}, `was ${earlier.place}`), frameText(line)) : el("td"));
}

function changesCard(changes, onShow) {
  const scale = changes.reduce((most, { before, after }) => Math.max(most, before === null || after === null ? 0 : Math.abs(after - before)), 1);
  const rows = changes.map((change) => changeRow(change, scale, onShow));
  const rest = rows.slice(FIRST_CHANGES);
  rest.forEach((row) => (row.hidden = true));
  const more = ({ target }) => {
    rest.forEach((row) => (row.hidden = false));
    rest[0].focus();
    target.remove();
  };
  const headings = ["Space", ...["Before", "After", "Change"].map(numberHeading), "", "Line", "Source"];
  return el("section.card.changes", {}, el("h2", {}, "What changed"),
    rows.length ? table("pick", headings, rows) : emptyNote("The runs have nothing to compare."),
    rest.length && button(plural(rest.length, "more row"), more, { class: "link" }));
}
