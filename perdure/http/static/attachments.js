// The files that go with a message: chosen, pasted or dropped.

import { fill, h } from "./dom.js";

const TYPES = /^(image|audio|video)\/|^application\/pdf$/;
const MOST_FILES = 20;
const MOST_BYTES = 12_000_000;

export function attachments(form, errors) {
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    accept: "image/*,audio/*,video/*,application/pdf",
  });
  const open = h("button.quiet", { type: "button", onclick: () => picker.click() }, "Attach");
  const list = h("div.chips");
  let files = [];

  function add(more) {
    const all = [...files.map(({ file }) => file), ...more];
    const wrong = more.find((file) => !TYPES.test(file.type));
    if (wrong) return fill(errors, `${wrong.name} is not an image, a PDF, audio or video.`);
    if (all.length > MOST_FILES) return fill(errors, `A message may have ${MOST_FILES} files.`);
    if (all.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES)
      return fill(errors, "A message's files may have 12 MB in all.");
    fill(errors);
    for (const file of more) files.push(entry(file));
  }

  function entry(file) {
    const url = dataUrl(file);
    const remove = () => {
      files = files.filter((each) => each.file !== file);
      chip.remove();
      open.focus();
    };
    const chip = h(
      "span.chip",
      h("span.clipped", file.name),
      h("button.link", { type: "button", "aria-label": `Remove ${file.name}`, onclick: remove }, "×"),
    );
    if (file.type.startsWith("image/")) url.then((src) => chip.prepend(h("img", { src, alt: "" })));
    list.append(chip);
    return { file, url };
  }

  function take(event, { files: given }) {
    if (!given.length) return;
    event.preventDefault();
    add([...given]);
  }

  picker.addEventListener("change", () => {
    add([...picker.files]);
    picker.value = "";
  });
  form.addEventListener("paste", (event) => take(event, event.clipboardData));
  form.addEventListener(
    "dragover",
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
  form.addEventListener("drop", (event) => take(event, event.dataTransfer));

  const read = async ({ file, url }) => ({
    name: file.name,
    media_type: file.type,
    data: (await url).split(",")[1],
  });
  return {
    button: [open, picker],
    list,
    read: () => Promise.all(files.map(read)),
    clear() {
      files = [];
      fill(list);
    },
  };
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Remove it.`));
    reader.readAsDataURL(file);
  });
}
