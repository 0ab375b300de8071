// Shows what an exported agent asks for, before the form can import it.

import { complain, request } from "./forms.js";

export function setUpImporter(form) {
  const offer = form.querySelector("fieldset");
  form.querySelector("[type=file]").addEventListener("change", async ({ target }) => {
    offer.hidden = true;
    form.querySelector(".problem")?.remove();
    if (!target.files.length) return;
    try {
      const file = decode(await target.files[0].arrayBuffer());
      const { asks_for: asks, agent } = await request("POST", form.action, { file });
      const items = asks.map((line) => Object.assign(document.createElement("li"), { textContent: line }));
      offer.querySelector("ul").replaceChildren(...items);
      form.elements.file.value = file;
      form.elements.name.value = agent.name;
      offer.hidden = false;
    } catch (error) {
      complain(form, error.message);
    }
  });
}

function decode(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("The agent's file is not UTF-8 text. Save it as UTF-8.");
  }
}
