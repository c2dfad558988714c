// Sums the sites at one reading by line, by stack and by function.

const SMALLER_STACKS = { kind: "group", place: "<smaller stacks>", file: "", line: null };

// Bytes, and how many of them are estimated or match the search.
class Tally {
  bytes = 0;
  sampled = 0;
  matched = 0;

  add({ site, bytes, matches }) {
    this.bytes += bytes;
    this.sampled += site.estimated ? bytes : 0;
    this.matched += matches ? bytes : 0;
    return this;
  }

  get estimated() {
    return this.sampled > this.bytes / 100;
  }

  get text() {
    return bytesText(this.bytes, this.estimated);
  }
}

function largestFirst(tallies) {
  return [...tallies].sort((a, b) => b.bytes - a.bytes);
}

// What each site holds at a reading. `wanted` says whether a site matches.
function holdings(space, reading, wanted) {
  const held = space.sites.filter((site) => site.bytes[reading.slot]);
  return held.map((site) => ({ site, bytes: site.bytes[reading.slot], matches: wanted(site) }));
}

function sumByLine(held) {
  const lines = new Map();
  for (const each of held) {
    const { line } = each.site;
    obtain(lines, line, () => Object.assign(new Tally(), { line })).add(each);
  }
  return largestFirst(lines.values());
}

// A site's frames, outermost first. Folded, they are the user's, or else the line alone.
function pathOf({ line, frames, merged }, fold) {
  if (line === OTHER_LINES) return [line];
  if (line.imports) return fold ? [line] : [line, ...(merged ? [SMALLER_STACKS] : frames)];
  if (merged) return [SMALLER_STACKS, line];
  const path = fold
    ? frames.filter((frame) => frame.kind === "user" || frame.kind === "lost")
    : frames;
  return path.length ? path : [line];
}

// A node's `line` is the one that three quarters of its bytes are charged to, or null.
function callTree(held, fold) {
  const create = (frame, parent) => {
    const parts = { frame, parent, line: null, byLine: new Map(), children: new Map() };
    return Object.assign(new Tally(), parts);
  };
  const root = create(null, null);
  for (const each of held) {
    let node = root.add(each);
    for (const frame of pathOf(each.site, fold)) {
      node = obtain(node.children, frame, () => create(frame, node)).add(each);
      const { line } = each.site;
      node.byLine.set(line, (node.byLine.get(line) ?? 0) + each.bytes);
      const leads = (some) => node.byLine.get(some) >= 0.75 * node.bytes;
      node.line = [line, node.line].find(leads) ?? null;
    }
  }
  return root;
}

function functionName(frame) {
  return frame.line !== null && frame.function ? frame.function : frame.place;
}

// The functions, largest first, and each site's path through them. A function's bytes are
// cumulative, and count a site once however often it recurses.
function sumByFunction(held, fold) {
  const functions = new Map();
  const paths = held.map((each) => {
    const path = pathOf(each.site, fold).map((frame) => {
      const name = functionName(frame);
      const file = frame.line === null ? "" : frame.place.replace(/:\d+$/, "");
      const key = `${frame.file}\n${name}`;
      return obtain(functions, key, () =>
        Object.assign(new Tally(), { key, name, file, frame, own: new Tally() }),
      );
    });
    new Set(path).forEach((entry) => entry.add(each));
    path.at(-1).own.add(each);
    return { path, bytes: each.bytes };
  });
  return { functions: largestFirst(functions.values()), paths };
}
