"use strict";
const form = document.querySelector("form");
const pause = document.querySelector("#pause input");
const trouble = document.querySelector("#trouble");
const main = () => document.querySelector("main");
const interval = 1000 * main().dataset.refreshSeconds;
let timer;
let latest = 0;

// What an element is known by in the next version of the page.
const keyOf = (element) =>
  element.tagName + (element.id || element.dataset.key || element.getAttribute("href"));

function show(page) {
  const focused = main().contains(document.activeElement) && keyOf(document.activeElement);
  const open = [...main().querySelectorAll("details[open]")].map(keyOf);
  const next = page.querySelector("main");
  for (const details of next.querySelectorAll("details")) details.open = open.includes(keyOf(details));
  main().replaceWith(next);
  document.title = page.title;
  const focusable = [...next.querySelectorAll("a, summary")];
  focusable.find((it) => keyOf(it) === focused)?.focus({ preventScroll: true });
}

// A page that has stopped being live must not look as if all were well.
async function refresh() {
  const request = ++latest;
  clearTimeout(timer);
  let page;
  let cause = "the server does not answer";
  try {
    // This leaves out a password in the address, which fetch would refuse.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(4 * interval) });
    const text = await response.text();
    const type = response.headers.get("content-type") ?? "";
    cause = type.startsWith("text/plain") ? text.trim() : `the answer has status ${response.status}`;
    page = new DOMParser().parseFromString(type.startsWith("text/html") ? text : "", "text/html");
  } catch {}
  if (request !== latest) return;
  const isLive = Boolean(page?.querySelector("main[data-refresh-seconds]"));
  if (isLive) show(page);
  main().classList.toggle("stale", !isLive);
  const warning = isLive ? "" : `Not updated since ${main().querySelector("time").textContent}: ${cause}.`;
  if (trouble.textContent !== warning) trouble.textContent = warning;
  timer = setTimeout(refreshIfWatched, interval);
}

function refreshIfWatched() {
  if (!document.hidden && !pause.checked) refresh();
}

function applyForm(event) {
  if (event.target === pause) return refreshIfWatched();
  if (event.type === "submit") event.preventDefault();
  // An answer that is under way is for the old choice, and the user may not have done typing.
  latest++;
  clearTimeout(timer);
  timer = setTimeout(() => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", "?" + query);
    document.querySelector("#home")?.setAttribute("href", "?" + new URLSearchParams({ norm: form.norm.value }));
    refresh();
  }, 200);
}

form.addEventListener("input", applyForm);
form.addEventListener("submit", applyForm);
document.addEventListener("visibilitychange", refreshIfWatched);
pause.parentElement.hidden = false;
timer = setTimeout(refreshIfWatched, interval);
