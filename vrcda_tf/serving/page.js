/* Sends dropped, pasted or chosen photos to the server, and draws its answers with components.js. */
(() => {
  "use strict";

  const MAX_PHOTOS = 200; // In one drop. The page keeps each one's picture.
  const SLOW_SECONDS = 10; // After which the status says that the server is slow.
  const TIMEOUT_SECONDS = 120;

  const { element } = vrcda;
  const [input, status, list, result] = ["file", "status", "list", "result"].map((id) => document.getElementById(id));
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  let queue = Promise.resolve(); // Each drop waits for the one before it.

  /** Sets the status line. `spoken` is for screen readers alone. */
  function say(text, { failed = false, spoken = "" } = {}) {
    status.replaceChildren(text, element("span", { class: "unseen" }, spoken));
    status.classList.toggle("failed", failed);
  }

  // What was handed over.

  function isPhoto({ name, type }) {
    return type.startsWith("image/") || input.accept.split(",").some((ending) => name.toLowerCase().endsWith(ending));
  }

  /** The files in and under a folder, without hidden ones. Each has its path as its name. */
  async function filesIn(folder) {
    const [reader, found] = [folder.createReader(), []];
    for (let entries; (entries = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
      for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
        if (entry.isDirectory) found.push(await filesIn(entry));
        else found.push({ name: entry.fullPath.slice(1), file: await new Promise((...settle) => entry.file(...settle)) });
      }
    }
    return found.flat().sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  }

  /** The photos of a drop or a paste, and how many other files its folders hold. */
  async function photosOf(transfer) {
    // A browser empties `transfer` at the first `await`.
    const items = [...transfer.items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    const [photos, others] = [[], []];
    for (const [entry, file] of items) {
      if (!entry?.isDirectory) photos.push({ name: file.name, file });
      else for (const found of await filesIn(entry)) (isPhoto(found.file) ? photos : others).push(found);
    }
    return { photos, others: others.length };
  }

  // Asking the server.

  /** The server's answer, or an `error`. With `silent`, there was no answer at all. */
  async function ask({ name, file }) {
    const start = await file.slice(0, 1).text().catch(() => null);
    if (!start) return { error: start === null ? "The browser could not read the file." : "The file is empty." };
    if (start === "{") return { error: "The file holds text, and is not a photo." };
    const timeout = new AbortController();
    const timers = [
      setTimeout(() => say(`${name}: No answer after ${SLOW_SECONDS} s. The server is busy or stuck. Still waiting…`, { failed: true }), 1000 * SLOW_SECONDS),
      setTimeout(() => timeout.abort(), 1000 * TIMEOUT_SECONDS),
    ];
    try {
      const response = await fetch("explain", { method: "POST", body: file, signal: timeout.signal });
      const isJson = response.headers.get("Content-Type")?.includes("json"); // A proxy's error page is not.
      return isJson ? await response.json() : { error: `The server answered with status ${response.status}.` };
    } catch {
      const cause = timeout.signal.aborted ? `No answer came in ${TIMEOUT_SECONDS} s.` : "The file could not be sent.";
      return { error: `${cause} Is the server still running?`, silent: true };
    } finally {
      timers.forEach(clearTimeout);
    }
  }

  // Showing the answers.

  /** Adds a photo's row to the list. A click on it draws that photo. With `atOnce`, that happens now. */
  function addRow(name, { error, explanation, photo }, atOnce) {
    const text = element("span", {}, element("small", {}, name), " ", element("span", { dir: "auto" }, error ?? explanation.caption), explanation && vrcda.confidence(explanation));
    const content = error ? element("div", { class: "failed" }, text) : element("button", { type: "button" }, element("img", { src: photo, alt: "" }), text);
    list.append(element("li", {}, content));
    if (atOnce) list.scrollTo(content.offsetLeft, content.offsetTop);
    if (error) return;
    function draw() {
      for (const other of list.querySelectorAll("button")) other.setAttribute("aria-current", other === content);
      vrcda.draw(result, explanation, photo);
    }
    content.addEventListener("click", () => {
      draw();
      result.querySelector(".vrcda-readout").scrollIntoView({ block: "nearest" });
    });
    if (atOnce) draw();
  }

  async function captionOne(photo) {
    say(`Captioning ${photo.name}…`);
    const answer = await ask(photo);
    addRow(photo.name, answer, true);
    scrollTo(0, 0);
    if (answer.error) say(`${photo.name}: ${answer.error}`, { failed: true });
    else say(photo.name, { spoken: `: ${answer.explanation.caption}` });
  }

  async function captionMany(photos, others) {
    const notes = [others > 0 && `Passed over ${counted(others, "other file")}.`];
    if (photos.length > MAX_PHOTOS) notes.push(`This page takes ${MAX_PHOTOS} at a time. For more, use vrcda caption.`);
    let captioned = 0;
    for (const [position, photo] of photos.slice(0, MAX_PHOTOS).entries()) {
      say(`Captioning ${position + 1} of ${photos.length}…`);
      const answer = await ask(photo);
      addRow(photo.name, answer, captioned === 0);
      if (!answer.error) captioned++;
      if (answer.silent) {
        notes.push(answer.error);
        break;
      }
    }
    const summary = `Captioned ${captioned} of ${counted(photos.length, "photo")}.`;
    say([summary, ...notes].filter(Boolean).join(" "), { failed: captioned < photos.length });
  }

  function caption({ photos, others = 0 }) {
    queue = queue.finally(() => (photos.length === 1 && !others ? captionOne(photos[0]) : captionMany(photos, others)));
  }

  async function receive(transfer) {
    if (!transfer.types.includes("Files")) return say("That is not a file. Copy the picture itself, or save it first.", { failed: true });
    const found = await photosOf(transfer).catch(() => null);
    if (found?.photos.length) caption(found);
    else say(found ? "That folder holds no photos." : "The browser could not read that folder.", { failed: true });
  }

  input.addEventListener("change", () => {
    if (input.files.length) caption({ photos: [...input.files].map((file) => ({ name: file.name, file })) });
    input.value = ""; // So that the same file can be chosen again.
  });
  addEventListener("paste", (event) => receive(event.clipboardData));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") receive(event.dataTransfer);
    });
  }
})();
