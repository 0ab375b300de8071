import { setUpComposer } from "./composer.js";
import { setUpForms } from "./forms.js";
import { setUpImporter } from "./importer.js";
import { setUpKeys } from "./keys.js";
import { goLive } from "./live.js";
import { fill } from "./morph.js";
import { setUpThread } from "./thread.js";
import { localise } from "./times.js";

const root = document.documentElement;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Back at the system's own choice, it follows the system again.
  root.dataset.theme = next === system ? "" : next;
  document.cookie = `theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
}

function showMenu(open) {
  const button = document.querySelector(".menu-button");
  if (!button || root.classList.contains("menu-open") === open) return;
  root.classList.toggle("menu-open", open);
  document.querySelector("main").inert = open;
  button.ariaExpanded = open;
  (open ? document.querySelector(".side a") : button).focus();
}

/** One dialog serves many rows. What was typed for one must not be sent to another. */
function aim(form, action, values) {
  if (form.getAttribute("action") !== action) form.reset();
  form.setAttribute("action", action);
  form.querySelector("[data-ours]")?.remove();
  for (const [name, value] of Object.entries(values)) form.elements[name].defaultValue = value;
}

function openDialog({ opens, action, fill: values = "{}" }) {
  const dialog = document.getElementById(opens);
  if (action) aim(dialog.querySelector("form"), action, JSON.parse(values));
  showMenu(false);
  dialog.showModal();
  dialog.querySelector("input:not([type=hidden]), textarea")?.focus();
}

/** Tool steps are fetched when they are opened, and again when there are more. */
async function fillSteps() {
  for (const work of document.querySelectorAll("details[data-steps][open]")) {
    const [body, version] = [work.lastElementChild, work.dataset.version];
    if (body.dataset.version === version) continue;
    body.dataset.version = version;
    const answer = await fetch(work.dataset.steps).catch(() => null);
    if (answer?.ok) fill(body, await answer.text());
    else delete body.dataset.version;
  }
}

function centreInList(node) {
  node.parentElement.scrollTop = node.offsetTop - (node.parentElement.clientHeight - node.offsetHeight) / 2;
}

function showCountInTitle() {
  const count = document.querySelector("[data-waiting]")?.textContent;
  document.title = document.title.replace(/^(\(\d+\+?\) )?/, count ? `(${count}) ` : "");
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) openDialog(opener.dataset);
  else if (target.closest("[data-closes]")) target.closest("dialog").close();
  else if (target.closest("#theme")) switchTheme();
  else if (target.closest(".menu-button")) showMenu(true);
  else if (!target.closest(".side")) showMenu(false);
});
// Once an answered request has gone, the second click of a double click would land on the next.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".request button")) event.preventDefault();
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && showMenu(false));
document.addEventListener("toggle", fillSteps, true);
document.addEventListener("patched", fillSteps);
document.addEventListener("patched", showCountInTitle);
matchMedia("(max-width: 760px)").addEventListener("change", () => showMenu(false));

localise(document);
setUpForms();
setUpKeys();
document.querySelectorAll(".composer").forEach(setUpComposer);
document.querySelectorAll(".importer").forEach(setUpImporter);
document.querySelectorAll("#messages").forEach(setUpThread);
document.querySelectorAll(".node[aria-current]").forEach(centreInList);
if (document.querySelector("[data-live]")) goLive();
