/* Sends a dropped, pasted or chosen photo to the server, and draws its answer with components.js. */
(() => {
  "use strict";

  const [input, status, result] = ["file", "status", "result"].map((id) => document.getElementById(id));
  let latest = 0; // A slow answer about an earlier photo must not replace a later one.

  function say(text, failed = false) {
    status.textContent = text;
    status.classList.toggle("failed", failed);
  }

  async function ask(file) {
    try {
      return await (await fetch("explain", { method: "POST", body: file })).json();
    } catch {
      return { error: "The file could not be sent. Is the server still running?" };
    }
  }

  async function caption(file) {
    if (!file) return say("That is not a file. Copy the picture itself, or save it first.", true);
    const turn = ++latest;
    say(`Captioning ${file.name}…`);
    const { error, explanation, photo } = await ask(file);
    if (turn !== latest) return;
    if (error) result.replaceChildren();
    else vrcda.draw(result, explanation, photo);
    say(error ? `${file.name}: ${error}` : file.name, Boolean(error));
  }

  input.addEventListener("change", () => {
    if (input.files.length) caption(input.files[0]);
    input.value = ""; // So that the same file can be chosen again.
  });
  addEventListener("paste", (event) => caption(event.clipboardData.files[0]));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") caption(event.dataTransfer.files[0]);
    });
  }
})();
