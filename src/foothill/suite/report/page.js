"use strict";

// Test names and output reach the page through textContent alone.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const MOST_CAUSES = 500;
const [search, order, filters, table, shown, more] = [
  "search", "order", "filters", "cases", "shown", "more",
].map((id) => document.getElementById(id));

const everything = data.status.map((_, row) => row);
const nodeid = (row) => data.texts[data.file[row]] + data.name[row];
const message = (row) => data.texts[data.message[row]];
const number = (value) => value.toLocaleString("en-US");
let chosen = everything;
let matching = [];
let searchable = null;

function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  return element;
}

function addCase(row) {
  const line = add(table, "tr");
  const status = data.statuses[data.status[row]];
  add(add(line, "td"), "span", `badge ${status}`, status.replace("_", " "));
  const cell = add(line, "td");
  if (row in data.details) {
    const details = add(cell, "details");
    add(details, "summary", "code", nodeid(row));
    for (const text of data.details[row].filter(Boolean)) add(details, "pre", "", text);
  } else {
    add(cell, "div", "code", nodeid(row));
  }
  if (message(row)) add(cell, "div", "message", message(row).trim().split("\n")[0]);
  add(line, "td", "number", data.ops[row] === null ? "" : number(data.ops[row]));
  add(line, "td", "number", data.seconds[row].toFixed(3));
}

function showMore() {
  matching.slice(table.rows.length, table.rows.length + PAGE).forEach(addCase);
  shown.textContent = matching.length
    ? `Showing ${number(table.rows.length)} of ${number(matching.length)}`
    : "No case matches.";
  more.hidden = table.rows.length === matching.length;
}

function refresh() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) searchable ??= everything.map((row) => `${nodeid(row)} ${message(row)}`.toLowerCase());
  matching = chosen.filter((row) => words.every((word) => searchable[row].includes(word)));
  const column = data[order.value];
  matching.sort(column ? (a, b) => column[b] - column[a] : (a, b) => a - b);
  table.replaceChildren();
  showMore();
}

function addFilter(title, rows) {
  const button = add(filters, "button", "", `${title} (${number(rows.length)})`);
  button.onclick = () => {
    for (const other of filters.children) other.setAttribute("aria-pressed", other === button);
    chosen = rows;
    refresh();
  };
  return button;
}

function jumpTo(filter, words) {
  search.value = words;
  filter.click();
  document.getElementById("browser").scrollIntoView();
}

const all = addFilter("All", everything);
data.statuses.forEach((status, index) => {
  const rows = everything.filter((row) => data.status[row] === index);
  if (rows.length) addFilter(status[0].toUpperCase() + status.slice(1).replace("_", " "), rows);
});
for (const [title, rows] of data.lists) if (rows.length) addFilter(title, rows);

let causeFilter = null;
for (const [cause, rows] of data.causes.slice(0, MOST_CAUSES)) {
  const line = add(document.getElementById("causes"), "tr");
  add(line, "td", "number failed", number(rows.length));
  add(add(line, "td"), "button", "link", cause).onclick = () => {
    causeFilter?.remove();
    causeFilter = addFilter(cause, rows);
    jumpTo(causeFilter, "");
  };
}
for (const link of document.querySelectorAll("[data-search]")) {
  link.onclick = () => jumpTo(all, link.textContent);
}
search.oninput = order.onchange = refresh;
more.onclick = showMore;
all.click();
