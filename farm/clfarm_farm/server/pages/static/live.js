"use strict";
// While <main> has data-live, the page is fetched again and only what differs is changed.
// Nodes that stay keep their focus, their selection and their scroll position.
const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;
const main = document.querySelector("main");
const connection = document.getElementById("connection");

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is for the reader to say.
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const unused = [...node.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    if (index < 0) return child;
    const [old] = unused.splice(index, 1);
    update(old, child);
    return old;
  });
  for (const old of unused) old.remove();
  children.forEach((child, index) => {
    if (node.childNodes[index] !== child) node.insertBefore(child, node.childNodes[index] ?? null);
  });
}

function say(state, text = "") {
  if (document.body.dataset.connection === state) return;
  document.body.dataset.connection = state;
  connection.textContent = text;
}

// Returns whether to ask again.
async function refresh() {
  let response, text;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    text = await response.text();
  } catch {
    response = null;
  }
  const page = response && new DOMParser().parseFromString(text, "text/html");
  const fresh = page?.querySelector("main");
  if (response?.status === 401) {
    say("ended", "Your session has ended, so this page is no longer updated. ");
    const link = Object.assign(document.createElement("a"), { href: location.pathname + location.search });
    link.append("Sign in");
    connection.append(link);
    return false;
  }
  // A proxy answers with a page of its own when the server is away.
  if (!fresh) say("server-away", "The server is not answering. This page is out of date; trying again.");
  else if (response.status === 503) say("farm-away", "The server cannot reach the farm. This page is out of date; trying again.");
  else if (!response.ok) say("refused", "The server refused to update this page; trying again.");
  else if (main.querySelector("#error")) location.reload();
  else {
    const focused = document.activeElement;
    update(main, fresh);
    // A node that has moved among its siblings has lost the focus.
    if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
    say("live");
  }
  return main.hasAttribute("data-live");
}

const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
const shown = () => new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

async function keepCurrent() {
  if (!main.querySelector("#error")) say("live");
  do {
    await pause();
    while (document.hidden) await shown();
  } while (await refresh());
}

if (main.hasAttribute("data-live")) keepCurrent();
