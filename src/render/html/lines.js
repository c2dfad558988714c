// The table of lines at a reading, and the smaller tables that explain a space.

const FIRST_LINES = 8;

function placeCell(line) {
  const title = line.line === null ? line.file : `${line.file}:${line.line}`;
  return el(
    "td.place",
    { title },
    line.place,
    line.inferred && el("span.tag", { title: "The stack is a guess" }, "inferred"),
  );
}

function sourceCell(line) {
  const text = frameText(line);
  return el(line.source ? "td.source" : "td.source.dim", { title: text }, text);
}

class LinesView {
  node = el("div.lines");
  room = FIRST_LINES;

  constructor(onSelect) {
    this.onSelect = onSelect;
  }

  // `held` says which sites match the search; a selected line is marked, and hides nothing.
  update(held, selected, query) {
    const total = sum(held.map((each) => each.bytes));
    const lines = sumByLine(held.filter((each) => each.matches));
    const visible = lines.filter(({ line }, i) => i < this.room || line === selected);
    const rows = visible.map((each) => {
      const { line } = each;
      const attributes = pressable(`${line.inferred}${line.file}:${line.line}`, () =>
        this.onSelect(line),
      );
      return el(
        line === selected ? "tr.selected" : "tr",
        attributes,
        bytesCell(each.bytes, each.estimated),
        el("td.share", {}, shareBar(each.bytes, total, lineColor(line))),
        el("td.number.dim", {}, percentText(each.bytes, total)),
        placeCell(line),
        sourceCell(line),
        el("td.function.dim", {}, line.source && line.function),
      );
    });
    const hidden = lines.filter((each) => !visible.includes(each));
    const resize = (room) => () => {
      this.room = room;
      this.update(held, selected, query);
    };
    const sourced = visible.some(({ line }) => line.source);
    const matched = sum(lines.map((each) => each.bytes));
    redraw(
      this.node,
      query &&
        el(
          "p.matches",
          { role: "status" },
          lines.length
            ? `${bytesText(matched)} (${percentText(matched, total)}) in stacks that match`
            : "No stack matches at this moment.",
        ),
      rows.length &&
        table(
          "pick",
          [
            numberHeading("Held"),
            "",
            "",
            "Line",
            sourced ? "Source" : "",
            el("th.function", {}, sourced && "Function"),
          ],
          rows,
        ),
      hidden.length &&
        button(
          `${plural(hidden.length, "more line")}, ${bytesText(sum(hidden.map((each) => each.bytes)))}`,
          resize(this.room + 50),
          { class: "link", "data-key": "more" },
        ),
      this.room > FIRST_LINES &&
        button("Fewer", resize(FIRST_LINES), { class: "link", "data-key": "more" }),
    );
  }
}

function foldingCard(title, open, ...children) {
  return el("details.card", { open: open ? "" : null }, el("summary", {}, title), children);
}

function holdersCard(space) {
  const rows = [...space.holders]
    .sort((a, b) => b.bytes - a.bytes)
    .map((holder) => {
      return el(
        "tr",
        {},
        bytesCell(holder.bytes, holder.estimated),
        el("td.place", {}, holder.name),
        el("td.source", {}, holder.description),
        el("td.place", {}, holder.place),
        el("td.number", {}, holder.time !== null && momentText(space.session, holder.time)),
      );
    });
  const headings = [
    numberHeading("Keeps"),
    "Variable",
    "What",
    "Allocated at",
    numberHeading("Seen at"),
  ];
  return rows.length && foldingCard("What keeps it alive", true, table("holders", headings, rows));
}

function phasesCard(space) {
  const phases = space.phaseTotals;
  const levels = [ALLOCATED, RESERVED, USED].filter((level) =>
    phases.some((phase) => phase.peaks[level] !== null),
  );
  const rows = phases.map((phase) => {
    return el(
      "tr",
      {},
      levels.map((level) => bytesCell(phase.peaks[level])),
      el("td.number", {}, phase.count?.toLocaleString("en")),
      el(
        "td.number",
        {},
        phase.time !== null && space.session.timeline === "clock" && (phase.time < SECOND / 1000 ? "<1 ms" : timeText(phase.time)),
      ),
      el("td.source", {}, phase.path),
    );
  });
  const headings = [...levels.map((level) => `Peak ${LEVEL_NAMES[level]}`), "Entered", "Time"].map(
    numberHeading,
  );
  return (
    rows.length &&
    foldingCard("Peaks by phase", rows.length <= 12, table("phases", [...headings, "Phase"], rows))
  );
}

function mappedCard(space) {
  const rows = space.mapped.map((line) =>
    el("tr", {}, bytesCell(line.bytes), placeCell(line), sourceCell(line)),
  );
  const note = "At their own peak. They count as reserved, not allocated, and may be untouched.";
  return (
    rows.length &&
    foldingCard(
      "Direct mappings",
      false,
      el("p.dim", {}, note),
      table("mapped", [numberHeading("Mapped"), "Line", "Source"], rows),
    )
  );
}
