// Sizes and times for people. Times are nanoseconds; null is unknown.

const SECOND = 1e9;
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
// Rounds as printf() does, so that a size reads the same in a finding's words and beside them.
const TENTHS = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
  useGrouping: false,
});

function byteUnit(bytes) {
  let power = 0;
  while (power < BYTE_UNITS.length - 1 && bytes >= 1024 ** (power + 1)) power++;
  return { name: BYTE_UNITS[power], size: 1024 ** power };
}

function bytesText(bytes, estimated = false) {
  if (bytes === null) return "unknown";
  const unit = byteUnit(bytes);
  const figure = unit.size === 1 ? Math.round(bytes) : TENTHS.format(bytes / unit.size);
  return `${estimated ? "~" : ""}${figure} ${unit.name}`;
}

function exactText(bytes) {
  return bytes === null ? "unknown" : plural(bytes, "byte");
}

function percentText(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.1) return "<0.1%";
  return `${percent.toFixed(percent < 9.95 || (percent > 99.5 && percent < 100) ? 1 : 0)}%`;
}

function plural(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

// Precise enough to tell apart two times that are `grain` apart.
function timeText(time, grain = Math.min(Math.max(time / 100, SECOND / 1000), SECOND)) {
  const digits = clamp(Math.ceil(-Math.log10(grain / SECOND) - 1e-9), 0, 6);
  const total = Number((time / SECOND).toFixed(digits));
  const hours = Math.floor(total / 3600);
  const minutes = Math.floor((total % 3600) / 60);
  const seconds = total % 60;
  const parts = [];
  if (hours) parts.push(`${hours} h`);
  if (minutes) parts.push(`${minutes} min`);
  if (seconds || !parts.length) parts.push(`${seconds.toFixed(total ? digits : 0)} s`);
  return parts.join(" ");
}

// A file without a clock has the numbers of its readings for times.
function momentText(session, time, grain) {
  if (session.timeline === "clock") return timeText(time, grain);
  return `reading ${Math.round(time).toLocaleString("en")}`;
}

function frameText(frame) {
  return frame.source ?? (frame.line !== null && frame.function ? `in ${frame.function}` : "");
}

// A place without its directories, for where room is short.
function briefPlace(frame) {
  return frame.place.replace(/^.*\//, "");
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

// The number of sorted values that are at most `value`.
function countUntil(sorted, value) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The value for a key, which `make` supplies the first time.
function obtain(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}
