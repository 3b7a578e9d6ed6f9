// The table of all cells. It shows a page of rows at a time, so that a large run opens at once.

const PAGE_ROWS = 100;

const numeric = (title, column, format) => ({
  title,
  className: "number",
  key: (cell) => cell[column],
  content: (cell) => [typeof cell[column] === "number" ? format(cell[column]) : ""],
});

const COLUMNS = [
  { title: "Framework", key: (cell) => cell.name, content: (cell) => [swatch(cell.framework), cell.name] },
  { title: "Workload", key: (cell) => cell.workload },
  {
    title: "Status",
    key: (cell) => cell.status,
    content: (cell) => [
      element("span", { className: `badge ${cell.status}` }, cell.status),
      element("span", { className: "quiet" }, cell.status === "ok" ? doubts(cell).join(", ") : cell.reason),
    ],
  },
  {
    title: "Against its group's best",
    className: "number",
    key: (cell) => cell.in_group?.ratio,
    content: (cell) => [cell.in_group ? standing(cell.in_group) : ""],
  },
  numeric("Time per step", "time_s", seconds),
  { title: "95% interval", className: "number", key: (cell) => cell.time_ci_low_s, content: (cell) => [interval(cell)] },
  numeric("Arithmetic", "gflop_per_s", (rate) => flopRate(rate * 1e9)),
  numeric("Error", "check_error", exponential),
  numeric("Energy", "energy_j", joules),
  numeric("Host memory", "peak_host_bytes", bytes),
  numeric("Device memory", "peak_device_bytes", bytes),
  { title: "Rerun", key: (cell) => cell.rerun, content: (cell) => [element("code", {}, cell.rerun)] },
].filter(({ key }) => DATA.cells.some((cell) => (key(cell) ?? null) !== null));

function swatch(framework) {
  const node = element("i", { className: "swatch" });
  node.style.background = STYLES.get(framework)[0];
  return node;
}

function sortedBy(cells, { column, direction }) {
  if (!column) return cells;
  return cells.toSorted((first, second) => {
    const [a, b] = [column.key(first) ?? null, column.key(second) ?? null];
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" ? a - b : natural(a, b));
  });
}

function cellTable(section) {
  const holder = section.appendChild(element("div"));
  const order = { column: null, direction: 1 };

  function show(cells, count = PAGE_ROWS) {
    const headings = COLUMNS.map((column) => {
      const sort = () => {
        Object.assign(order, { column, direction: order.column === column ? -order.direction : 1 });
        show(cells, count);
      };
      const ariaSort = order.column !== column ? null : order.direction > 0 ? "ascending" : "descending";
      return element("th", { className: column.className ?? "", ariaSort }, element("button", { type: "button", onclick: sort }, column.title));
    });
    const rows = sortedBy(cells, order).slice(0, count).map((cell) =>
      element("tr", {}, ...COLUMNS.map(({ className = "", key, content }) => element("td", { className }, ...(content?.(cell) ?? [key(cell)])))),
    );
    const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
    const total = DATA.cells.length.toLocaleString("en");
    const note = `${cells.length.toLocaleString("en")} of ${total} cells. Click a heading to sort.`;
    holder.replaceChildren(element("p", { className: "quiet" }, note), element("div", { className: "scroll" }, table));
    if (cells.length > count) {
      const label = `Show all ${cells.length.toLocaleString("en")} rows`;
      holder.append(element("button", { type: "button", className: "more", onclick: () => show(cells, Infinity) }, label));
    }
  }
  return show;
}
