// Keyboard shortcuts and refreshing. The pages work without it.
"use strict";

const REFRESH_MS = 10_000;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const current = () => one("[data-row].current");
const isField = (element) => element.matches("textarea, select, input:not([type=checkbox])");

function point(row) {
  current()?.classList.remove("current");
  row?.classList.add("current");
}

function move(step) {
  const rows = all("[data-row]");
  const place = Math.min(Math.max(rows.indexOf(current()) + step, 0), rows.length - 1);
  point(rows[place]);
  rows[place]?.querySelector(".open").focus();
}

function press(key) {
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  if (key === "x") return current()?.querySelector("[name=ids]")?.click();
  if (key === "m" && current()?.dataset.mute) return location.assign(current().dataset.mute);
  const target = one(`[data-key="${CSS.escape(key)}"]`);
  if (target) return isField(target) ? target.focus() : target.click();
  return false;
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (isField(event.target)) {
    if (event.key === "Escape") event.target.blur();
  } else if (!(event.repeat && !"jk".includes(event.key)) && press(event.key) !== false) {
    event.preventDefault();
  }
});

document.addEventListener("click", ({ target }) => {
  const row = target.closest("[data-row]");
  if (row) point(row);
  if (row && !target.closest("a, .pick") && getSelection().isCollapsed) one(".open", row).click();
  if (target.id === "whole-page") all("[data-row] [name=ids]").forEach((box) => (box.checked = target.checked));
  if (target.matches("[data-dismiss]")) target.parentElement.remove();
  if (target.dataset.copy) {
    const text = document.getElementById(target.dataset.copy).textContent;
    navigator.clipboard.writeText(text).then(() => (target.textContent = "Copied"));
  }
  if (target.id === "theme") {
    const root = document.documentElement;
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.theme);
  }
});

// With nothing selected, an action is for the current row. Afterwards the cursor stays in its place.
document.addEventListener("submit", ({ target }) => {
  if (!current() || !target.matches(".list")) return;
  if (!one(":checked", target)) one("[name=ids]", current()).checked = true;
  sessionStorage.setItem("place", all("[data-row]").indexOf(current()));
});

if (sessionStorage.getItem("place") !== null) {
  move(Number(sessionStorage.getItem("place")) + 1);
  sessionStorage.removeItem("place");
}

// A refresh must not take away what the analyst has selected or typed.
function isBusy() {
  const hasDraft = one("#live :checked") || one("#live [name=comment]")?.value;
  return document.hidden || hasDraft || one("#live input:focus") || !getSelection().isCollapsed;
}

let lastFetched = one("#live")?.innerHTML;

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" } });
  if (response.redirected) return location.reload();
  const fresh = one("#live", new DOMParser().parseFromString(await response.text(), "text/html"));
  if (fresh.innerHTML === lastFetched || isBusy()) return;
  lastFetched = fresh.innerHTML;
  const [row, hadFocus] = [current(), one("#live :focus")];
  one("#live").replaceWith(fresh);
  point(row && document.getElementById(row.id));
  if (hadFocus) current()?.querySelector(".open").focus({ preventScroll: true });
}

async function keepFresh() {
  const started = performance.now();
  if (!isBusy()) one("#stale").hidden = await refresh().then(() => true, () => false);
  // A slow search must not keep the store busy.
  setTimeout(keepFresh, Math.max(REFRESH_MS, 20 * (performance.now() - started)));
}

if (one("#live")) setTimeout(keepFresh, REFRESH_MS);
