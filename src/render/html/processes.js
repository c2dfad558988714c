// The processes that share a space.

function processesCard(space) {
  const { processes, processCount, session } = space;
  if (!processes.length) return null;
  const ranked = processes.some((process) => process.rank !== null);
  const levels = [USED, RESERVED, ALLOCATED].filter((level) =>
    processes.some((process) => process.peaks[level] !== null),
  );
  const when = (time) => (time === null ? "?" : momentText(session, time));
  const rows = processes.map((process) => {
    const columns =
      process.end === null
        ? Infinity
        : Math.ceil((process.end / space.duration) * process.sketch.length);
    return el(
      "tr",
      {},
      el(
        "td.number",
        { title: process.parent && `child of ${process.parent}` },
        String(process.pid ?? "–"),
      ),
      ranked && el("td.number", {}, String(process.rank ?? "–")),
      levels.map((level) => bytesCell(process.peaks[level])),
      el(
        "td",
        { title: `${when(process.start)} to ${when(process.end ?? session.duration)}` },
        sparkline(process.sketch.slice(0, columns).padEnd(process.sketch.length)),
      ),
      el(
        "td.source",
        { title: process.command },
        process.forked && el("span.tag", {}, "forked"),
        process.command,
      ),
    );
  });
  const names = levels.map((level) => numberHeading(`Peak ${LEVEL_NAMES[level]}`));
  const headings = [
    numberHeading("PID"),
    ...(ranked ? [numberHeading("Rank")] : []),
    ...names,
    "Over the run",
    "Command",
  ];
  const title = `${plural(processCount, "process", "processes")}${processCount > rows.length ? `, the largest ${rows.length} shown` : ""}`;
  return foldingCard(
    title,
    processCount > 1 && rows.length <= 16,
    table("processes", headings, rows),
  );
}
