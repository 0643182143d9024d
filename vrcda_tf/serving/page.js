/* Sends dropped, pasted or chosen photos to the server, and draws its answers with components.js. */
(() => {
  "use strict";

  const MAX_PHOTOS = 200; // In one drop. The page keeps each one's picture.
  const SLOW_SECONDS = 10; // After which the status says that the server is slow.
  const TIMEOUT_SECONDS = 120;

  const { element } = vrcda;
  const [input, status, cancel, list, result] = ["file", "status", "cancel", "list", "result"].map((id) => document.getElementById(id));
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const label = (tag, name) => element(tag, { class: "name", title: name }, element("bdi", { dir: "ltr" }, name));
  let job = null; // The photos that were given since the page was last idle.
  let toShow = null; // The drop whose first caption is drawn unasked. Opening a row ends that.

  /** Sets the status line to some texts and elements. `spoken` is for screen readers alone. */
  function say(parts, { failed = false, spoken = "" } = {}) {
    status.replaceChildren(...[parts].flat(), element("span", { class: "unseen" }, spoken));
    status.classList.toggle("failed", failed);
  }

  const sayFailure = (name, cause) => say([label("span", name), `: ${cause}`], { failed: true });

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
  async function ask({ name, file }, cancelled) {
    const start = await file.slice(0, 1).text().catch(() => null);
    if (!start) return { error: start === null ? "The browser could not read the file." : "The file is empty." };
    if (start === "{") return { error: "The file holds text, and is not a photo." };
    const timeout = new AbortController();
    const timers = [
      setTimeout(() => sayFailure(name, `No answer after ${SLOW_SECONDS} s. The server is busy or stuck. Still waiting…`), 1000 * SLOW_SECONDS),
      setTimeout(() => timeout.abort(), 1000 * TIMEOUT_SECONDS),
    ];
    try {
      const response = await fetch("explain", { method: "POST", body: file, signal: AbortSignal.any([timeout.signal, cancelled]) });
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

  const scrollToRow = ({ row }) => list.scrollTo(row.offsetLeft, row.offsetTop);

  /** Gives a photo's row a note in place of a caption. */
  function setNote({ name, row }, note, kind = "failed") {
    row.replaceChildren(element("div", { class: kind }, element("span", {}, label("small", name), " ", note)));
  }

  /** Gives a photo's row its caption. A click on it draws that photo, as the function that is returned does. */
  function setCaption({ name, row }, { explanation, photo }) {
    const text = element("span", {}, label("small", name), " ", element("span", { dir: "auto" }, explanation.caption), vrcda.confidence(explanation));
    const button = element("button", { type: "button" }, element("img", { src: photo, alt: "" }), text);
    function draw() {
      toShow = null;
      for (const other of list.querySelectorAll("button")) other.setAttribute("aria-current", other === button);
      vrcda.draw(result, explanation, photo);
      if (!job?.isBatch) say(label("span", name), { spoken: `: ${explanation.caption}${vrcda.confidence(explanation)?.textContent ?? ""}` });
    }
    const reveal = () => button.matches(":focus-visible") && button.scrollIntoView({ block: "nearest", inline: "nearest" });
    button.addEventListener("focus", reveal); // A browser is content if a corner of it shows.
    button.addEventListener("click", () => {
      draw();
      result.querySelector(".vrcda-readout").scrollIntoView({ block: "nearest" });
      reveal();
    });
    row.replaceChildren(button);
    return draw;
  }

  // Working through the photos.

  /** Gives each photo of a drop a row at once, and a place in the queue. */
  function caption({ photos, others = 0 }) {
    const isIdle = !job;
    job ??= { waiting: [], given: 0, captioned: 0, doubtful: 0, others: 0, notes: new Set(), stop: new AbortController() };
    if (!job.isBatch) toShow = photos; // A drop that waits behind a batch leaves the view alone.
    job.isBatch ||= photos.length > 1 || others > 0;
    job.given += photos.length;
    job.others += others;
    const tooMany = `This page takes ${MAX_PHOTOS} at a time. For more, use vrcda caption.`;
    if (photos.length > MAX_PHOTOS) job.notes.add(tooMany);
    photos.forEach((photo, position) => {
      Object.assign(photo, { drop: photos, row: element("li", { "aria-live": "polite" }) });
      if (position < MAX_PHOTOS) setNote(photo, "Waiting…", "waiting");
      else setNote(photo, `Not tried. ${tooMany}`);
      list.append(photo.row);
    });
    job.waiting.push(...photos.slice(0, MAX_PHOTOS));
    scrollToRow(photos[0]);
    if (isIdle) work();
  }

  /** Ends the job. Each photo that is left keeps a row that says so. */
  function giveUp(cause) {
    for (const photo of job.waiting.splice(0)) setNote(photo, `Not tried. ${cause}`);
    job.notes.add(cause);
  }

  async function work() {
    cancel.hidden = false;
    for (let position = 1; job.waiting.length; position++) {
      const [photo] = job.waiting;
      say(job.isBatch ? `Captioning ${position} of ${job.given}…` : `Captioning ${photo.name}…`);
      const answer = await ask(photo, job.stop.signal);
      if (job.stop.signal.aborted) {
        giveUp("Cancelled.");
        break;
      }
      job.waiting.shift();
      if (answer.error) {
        setNote(photo, answer.error);
        sayFailure(photo.name, answer.error);
        if (photo.drop === toShow) scrollToRow(photo);
        if (answer.silent) giveUp("The server gave no answer. Is it still running?");
        continue;
      }
      job.captioned++;
      job.doubtful += Boolean(answer.explanation.doubtful);
      const draw = setCaption(photo, answer);
      if (photo.drop !== toShow) {
        if (!job.isBatch) say("Captioned. Choose its row to see it.");
        continue;
      }
      draw();
      scrollToRow(photo);
      if (!job.isBatch) scrollTo(0, 0);
    }
    if (job.isBatch || job.stop.signal.aborted) summarize(job);
    if (document.activeElement === cancel) input.focus({ preventScroll: true });
    cancel.hidden = true;
    job = null;
  }

  function summarize({ given, captioned, doubtful, others, notes }) {
    const parts = [
      `Captioned ${captioned} of ${counted(given, "photo")}.`,
      doubtful && `${counted(doubtful, "doubtful caption")}.`,
      others && `Passed over ${counted(others, "other file")}.`,
      ...notes,
    ];
    say(parts.filter(Boolean).join(" "), { failed: captioned < given });
  }

  async function receive(transfer) {
    if (!transfer.types.includes("Files")) return say("That is not a file. Copy the picture itself, or save it first.", { failed: true });
    const found = await photosOf(transfer).catch(() => null);
    if (found?.photos.length) caption(found);
    else say(found ? "That folder holds no photos." : "The browser could not read that folder.", { failed: true });
  }

  cancel.addEventListener("click", () => job?.stop.abort());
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
