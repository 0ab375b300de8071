// Sends every POST form by fetch: as JSON, unless it carries files.
//
// data-method   another verb than POST
// data-once     the field that gets a key, so that a repeated submit does nothing twice
// data-changes  send only the fields that were edited
// data-confirm  a question to ask first
// data-go       where to go next; {name} is a field of the answer, and "." is this page afresh
// data-done     what to say once it has worked

const keys = new WeakMap();
let toastTimer;

export function freshKey() {
  return crypto.getRandomValues(new BigUint64Array(2)).join("");
}

export async function request(method, url, body, options = {}) {
  const plain = body instanceof FormData;
  const answer = await fetch(url, {
    ...options,
    method,
    redirect: "manual",
    body: plain ? body : JSON.stringify(body),
    headers: plain ? {} : { "Content-Type": "application/json" },
  }).catch(() => {
    throw new Error("Coterie cannot be reached. Check that it is running, then try again.");
  });
  if (answer.type === "opaqueredirect") return {};
  const result = await answer.json().catch(() => ({}));
  if (!answer.ok) throw new Error(result.error?.message ?? `The server answered ${answer.status}. Try again.`);
  return result;
}

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 5000);
}

function valueOf(field, group) {
  if (field.type === "radio") return group.find((other) => other.checked)?.value;
  if (field.type === "checkbox") {
    if (!field.hasAttribute("value")) return field.checked;
    return group.filter((other) => other.checked).map((other) => other.value);
  }
  if ("lines" in field.dataset) return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (field.value === "" && ("optional" in field.dataset || field.type === "number")) return null;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

function edited(field) {
  if (field.options) return [...field.options].some((option) => option.selected !== option.defaultSelected);
  return "checkbox radio".includes(field.type) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

function bodyOf(form, button) {
  if (form.enctype === "multipart/form-data") return new FormData(form, button);
  const fields = [...form.elements].filter((field) => field.name && !field.matches("button, :disabled"));
  const body = {};
  for (const [name, group] of Map.groupBy(fields, (field) => field.name)) {
    if (!("changes" in form.dataset) || group.some(edited)) body[name] = valueOf(group[0], group);
  }
  if (form.dataset.once) {
    if (!keys.has(form)) keys.set(form, freshKey());
    body[form.dataset.once] = keys.get(form);
  }
  return { ...body, ...JSON.parse(button?.dataset.body ?? "{}") };
}

export function complain(form, message) {
  if (form.matches(".lone") || !form.isConnected) return toast(message);
  const problem = Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: message });
  problem.dataset.ours = "";
  form.append(problem);
  problem.scrollIntoView({ block: "nearest" });
}

function finish(form, result) {
  const { go, done } = form.dataset;
  keys.delete(form);
  if (go) {
    if (done) sessionStorage.setItem("done", done);
    form.dispatchEvent(new Event("sent"));
    if (go === ".") location.reload();
    else location.assign(go.replace(/{(\w+)}/g, (all, name) => (all === go ? result[name] : encodeURIComponent(result[name]))));
    return;
  }
  if (form.dispatchEvent(new Event("sent", { cancelable: true }))) form.reset();
  form.closest("dialog")?.close();
  if (done) toast(done);
}

export function setUpForms() {
  document.addEventListener("input", ({ target }) => keys.delete(target.form));
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (form.getAttribute("method") !== "post") return;
    event.preventDefault();
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    form.querySelector(":scope > [data-ours]")?.remove();
    form.ariaBusy = "true";
    try {
      const body = bodyOf(form, event.submitter);
      finish(form, await request(form.dataset.method ?? "POST", form.getAttribute("action"), body));
    } catch (error) {
      complain(form, error.message);
    } finally {
      form.ariaBusy = null;
    }
  });
  const done = sessionStorage.getItem("done");
  sessionStorage.removeItem("done");
  if (done) toast(done);
}
