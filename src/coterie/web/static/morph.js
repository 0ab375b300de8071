// Brings the page in line with fresh HTML, leaving alone what a person is in the middle of:
// focus, typed text, a selection, whatever they have opened.

import { localise } from "./times.js";

const THEIRS = new Set(["open", "aria-busy"]);

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localise(template.content);
  return template.content;
}

/** Apply each top-level element of `html` to the element that has its id. */
export function patch(html) {
  const focused = document.activeElement;
  for (const fresh of [...parse(html).children]) {
    const old = document.getElementById(fresh.id);
    if (old) morph(old, fresh);
  }
  if (focused !== document.activeElement) {
    const heir = focused.isConnected ? focused : document.getElementById(focused.id);
    (heir ?? document.querySelector("main")).focus({ preventScroll: true });
  }
}

export function fill(element, html) {
  morphChildren(element, element.firstChild, [...parse(html).childNodes]);
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || (old.hasAttribute("data-keep") && fresh.hasAttribute("data-keep"))) return;
  for (const { name } of [...old.attributes]) {
    if (!THEIRS.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!THEIRS.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, ...startingPoint(old, fresh));
}

/** A log keeps the older entries that it already shows, provided that they join up. */
function startingPoint(old, fresh) {
  const children = [...fresh.childNodes];
  const first = old.role === "log" && fresh.querySelector(":scope > article");
  const joint = first && document.getElementById(first.id);
  return joint ? [joint, children.slice(children.indexOf(first))] : [old.firstChild, children];
}

// Not `node.id`: on a form, that is its field named "id".
const idOf = (node) => node.getAttribute?.("id") ?? "";

function morphChildren(parent, start, children) {
  const wanted = new Set(children.map(idOf));
  const keyed = new Map();
  const spare = [];
  for (let node = start; node; node = node.nextSibling) {
    if (idOf(node) && wanted.has(idOf(node))) keyed.set(idOf(node), node);
    else spare.push(node);
  }
  const unused = new Set(spare);
  const pool = Map.groupBy(spare.filter((node) => !idOf(node)), (node) => node.nodeName);
  const pairs = children.map((fresh) => {
    const old = idOf(fresh) ? keyed.get(idOf(fresh)) : pool.get(fresh.nodeName)?.shift();
    unused.delete(old);
    return [old, fresh];
  });
  let previous = start ? start.previousSibling : parent.lastChild;
  for (const node of unused) if (!node.matches?.("[data-ours]")) node.remove();
  for (const [old, fresh] of pairs) {
    const next = previous ? previous.nextSibling : parent.firstChild;
    const node = old ?? fresh;
    // Moving an element would close its dialog and drop its focus, so move the others instead.
    if (old?.contains(document.activeElement) && next !== old) {
      while ((previous ? previous.nextSibling : parent.firstChild) !== old) {
        parent.append(previous ? previous.nextSibling : parent.firstChild);
      }
    } else if (next !== node) parent.insertBefore(node, next);
    if (old) morph(old, fresh);
    previous = node;
  }
}
