// What changed between two runs. Each row has two sides: before and after.

function growth([before, after]) {
  if (before.atLeast || after.atLeast) return null;
  return before.bytes === null || after.bytes === null ? null : after.bytes - before.bytes;
}

// A bar from the middle: to the right for growth, to the left for a fall.
function growthBar(delta, scale) {
  const width = (50 * Math.abs(delta)) / scale;
  const style = {
    width: `${width}%`,
    "margin-left": `${delta > 0 ? 50 : 50 - width}%`,
    background: LINE_COLORS[delta > 0 ? 5 : 0],
  };
  return el("span.bar", {}, el("span", { style }));
}

function growthCells(sides, scale) {
  const delta = growth(sides);
  const size =
    delta &&
    bytesText(
      Math.abs(delta),
      sides.some((side) => side.estimated),
    );
  return [
    sides.map((side) =>
      side.atLeast
        ? el("td.number", {}, `at least ${bytesText(side.bytes)}`)
        : bytesCell(side.bytes, side.estimated),
    ),
    el(
      "td.number",
      {},
      delta ? `${delta > 0 ? "+" : "−"}${size}` : delta === null ? "unknown" : "same",
    ),
    el("td.share", {}, delta && growthBar(delta, scale)),
  ];
}

function lineChangeRow(sides, scale, onShow) {
  const [before, after] = sides;
  const line = after.place ? after : before;
  const remark = !before.place
    ? "new"
    : !after.place
      ? "gone"
      : before.place !== after.place && `was ${before.place}`;
  return el(
    "tr",
    pressable("", onShow),
    el("td"),
    growthCells(sides, scale),
    placeCell(line),
    el("td.source", {}, remark && el("span.tag", {}, remark), frameText(line)),
  );
}

function peakChanges(change) {
  const peaks = (level) =>
    change.sides.map((side) => ({
      bytes: side.peaks[level],
      atLeast: level === USED && side.atLeast,
    }));
  const levels = [USED, RESERVED, ALLOCATED].map((level) => ({
    name: LEVEL_NAMES[level],
    sides: peaks(level),
  }));
  return levels.filter(({ sides }) => sides.some((side) => side.bytes !== null));
}

// `onShow(change, sides)` is told of a click on a space, or on one of its lines.
function changesCard(changes, onShow) {
  const all = changes.flatMap((change) => [
    ...peakChanges(change).map(({ sides }) => sides),
    ...change.lines,
  ]);
  const scale = Math.max(...all.map((sides) => Math.abs(growth(sides))), 1);
  const minor = [];
  const rows = changes.map((change) => {
    const peaks = peakChanges(change)
      .slice(0, 1)
      .map(({ name, sides }) => {
        return el(
          "tr.total",
          pressable("", () => onShow(change, [])),
          el("td", {}, change.name),
          growthCells(sides, scale),
          el("td", { colspan: 2 }, `peak ${name}`),
        );
      });
    const lines = change.lines.map((sides) =>
      lineChangeRow(sides, scale, () => onShow(change, sides)),
    );
    minor.push(
      ...lines.filter(
        (row, i) => (row.hidden = i >= 6 || Math.abs(growth(change.lines[i])) < scale / 100),
      ),
    );
    return [peaks, lines];
  });
  const more = ({ target }) => {
    minor.forEach((row) => (row.hidden = false));
    minor[0].focus();
    target.remove();
  };
  const headings = [
    "Space",
    ...["Before", "After", "Change"].map(numberHeading),
    "",
    "Line at the peak",
    "Source",
  ];
  return el(
    "section.card.changes",
    {},
    el("h2", {}, "What changed"),
    rows.length ? table("pick", headings, rows) : emptyNote("The runs have nothing to compare."),
    minor.length && button(plural(minor.length, "smaller change"), more, { class: "link" }),
  );
}
