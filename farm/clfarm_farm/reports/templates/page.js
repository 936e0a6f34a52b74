"use strict";
// Names and logs enter the page only as text nodes.
const byId = (id) => document.getElementById(id);
const { devices, builds, trends } = JSON.parse(byId("data").textContent);
const KERNEL_COLUMNS = ["Kernel", "Registers", "Spills", "Local", "Private", "Max local size"];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const duration = (ms) =>
  ms < 1000 ? `${ms} ms` : ms < 120000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60000)} min`;
function day(night) {
  const time = new Date(trends.nights[night] * 1000).toISOString();
  const withinOneDay = trends.nights.at(-1) - trends.nights[0] < 20 * 3600;
  return withinOneDay ? `${time.slice(11, 16)} UTC` : time.slice(0, 10);
}

// Per night: the builds' values joined into one, and whether any of them had none.
function joined(lists, join) {
  return trends.nights.map((_, night) => {
    const values = lists.map((list) => list[night]).filter((value) => value != null);
    return { value: values.length ? values.reduce(join) : null, partial: values.length < lists.length };
  });
}

function chart(device, what, points, format) {
  const [left, right, top, bottom] = [46, 292, 10, 92];
  const most = Math.max(1, ...points.map((point) => point.value));
  const x = (night) => left + 6 + ((right - left - 6) * night) / (points.length - 1);
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);
  const picture = svg("svg", { viewBox: "0 0 300 110", role: "img", "aria-label": `${what} on ${devices[device]}` });
  for (const value of [0, most]) {
    picture.append(
      svg("line", { class: "axis", x1: left, x2: right, y1: y(value), y2: y(value) }),
      label(value ? format(value) : "0", left - 4, y(value) + 3, "end"),
    );
  }
  picture.append(label(day(0), left, 106, "start"), label(day(points.length - 1), right, 106, "end"));
  const marks = trends.drivers[device];
  for (const [night, text] of marks) {
    const at = x(night - 0.5);
    picture.append(svg("line", { class: "driver", x1: at, x2: at, y1: 2, y2: bottom }, svg("title", {}, text)));
  }
  const steps = points.map(({ value }, night) =>
    value == null ? "" : `${points[night - 1]?.value == null ? "M" : "L"}${x(night)} ${y(value)}`);
  picture.append(svg("path", { class: "trend", d: steps.join("") }));
  points.forEach(({ value, partial }, night) => {
    if (value == null) return;
    const place = { cx: x(night), cy: y(value), r: 2.5, class: partial ? "partial" : "" };
    picture.append(svg("circle", place, svg("title", {}, `${day(night)}: ${format(value)}`)));
  });
  const caption = html("figcaption", {}, devices[device], html("small", {}, what));
  const legend = marks.map(([night, text]) => html("small", {}, `${day(night)}: ${text}`));
  return html("figure", {}, caption, picture, ...legend);
}

function charts(device, numbers) {
  const times = joined(numbers.map((n) => trends.milliseconds[n]), (a, b) => a + b);
  const counted = numbers.map((n) => trends.registers[n]).filter((list) => list.length);
  const registers = joined(counted, (a, b) => Math.max(a, b));
  return [["CPU time to compile and finish", times, duration], ["Most registers in a kernel", registers, String]]
    .filter(([, points]) => points.some((point) => point.value != null))
    .map((parts) => chart(device, ...parts));
}

function kernelTable(kernels) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell ?? "–")));
  const head = html("thead", {}, row("th", KERNEL_COLUMNS));
  const body = html("tbody", {}, ...kernels.map((kernel) => row("td", kernel)));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

function showBuild(number) {
  const { program, device, summary, notes, kernels, messages, log } = builds[number];
  const parts = [
    html("h2", {}, `${program} on ${devices[device]}`),
    html("p", { class: "quiet" }, summary),
    notes && html("ul", {}, ...notes.map((note) => html("li", {}, note))),
    kernels && kernelTable(kernels),
    messages && html("pre", {}, messages.join("\n")),
    log && html("details", {}, html("summary", {}, "Compiler log"), html("pre", {}, log)),
    trends && html("div", { class: "charts" }, ...charts(device, [number])),
  ];
  byId("details").lastElementChild.replaceChildren(...parts.filter(Boolean));
  byId("details").showModal();
}

// A browser takes seconds to lay out 10,000 cells, so the rest wait until they are asked for.
let mostRows = +byId("all")?.value;

function filter() {
  const [text, show, device] = ["search", "show", "device"].map((id) => byId(id).value);
  const named = (name) => name.toLowerCase().includes(text.trim().toLowerCase());
  const [head, ...rows] = byId("matrix").rows;
  const chosen = devices.map(() => []);
  let matching = 0;
  for (const row of [head, ...rows]) {
    const [, ...cells] = row.cells;
    cells.forEach((cell, column) => cell.toggleAttribute("hidden", device !== "" && column !== +device));
    if (row === head) continue;
    const buttons = cells.filter((cell) => !cell.hidden && cell.firstChild).map((cell) => cell.firstChild);
    const matches = buttons.some((button) => {
      const { program, kernels = [] } = builds[button.value];
      return (!show || button.matches(show)) && (named(program) || kernels.some(([name]) => named(name)));
    });
    row.hidden = !matches || ++matching > mostRows;
    if (!matches) continue;
    for (const button of buttons) chosen[builds[button.value].device].push(+button.value);
  }
  const shown = Math.min(matching, mostRows);
  byId("all").hidden = shown === matching;
  byId("shown").textContent = shown < rows.length ? `${shown} of ${rows.length} programs` : "";
  if (trends) byId("trends").replaceChildren(...chosen.flatMap((numbers, column) => charts(column, numbers)));
}

if (builds.length) {
  for (const event of ["input", "change"]) document.querySelector(".filters").addEventListener(event, filter);
  byId("matrix").addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button) showBuild(+button.value);
  });
  byId("all").addEventListener("click", () => {
    mostRows = Infinity;
    filter();
  });
  filter();
}
