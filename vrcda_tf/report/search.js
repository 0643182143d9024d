/* Finds and highlights a search's words in the text of elements. Letter case and Unicode's forms do not matter.
 *
 * A term matches whole words, so "man" does not find "woman". It may match part of a word only in a file name, and
 * in scripts that put no spaces between words.
 */
var search = (() => {
  "use strict";

  const UNSPACED = `[${["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"].map((script) => `\\p{sc=${script}}`).join("")}ー]`;
  const LETTER = `(?:(?!${UNSPACED})[\\p{L}\\p{N}])`; // Of a script with spaces.
  const EDGE = `(?!(?<=${LETTER}\\p{M}*)${LETTER})(?!\\p{M})`; // Not between two such letters, nor before an accent.
  const MARK = "[\\p{P}<>`]";
  const MARKS_AROUND = new RegExp(`^${MARK}+|${MARK}+$`, "gu");
  const GAP = `(?:${MARK}*\\s)+${MARK}*`; // Between the words of a phrase.

  /** The text as it is compared, and for each of its positions the one in the original. */
  function fold(original) {
    let [folded, position] = ["", 0];
    const origins = [];
    for (const character of original) {
      folded += character.replace("İ", "i").replace("’", "'").normalize("NFKD").toUpperCase().toLowerCase();
      while (origins.length < folded.length) origins.push(position);
      position += character.length;
    }
    return { folded, origins };
  }

  /** Each word or "quoted phrase" of a query, as two patterns. The punctuation around a word does not count. */
  function terms(query) {
    const typed = [...query.matchAll(/\p{P}*?["“„«]([^"“”»]*)["“”»]?|\S+/gu)].map(([word, phrase]) => (phrase ?? word).match(/\S+/g) ?? []);
    const bare = typed.map((words) => words.map((word) => word.replace(MARKS_AROUND, "")).filter(Boolean));
    // A query of nothing but marks is a search for them.
    return (bare.flat().length ? bare : typed).filter((words) => words.length).map((words) => {
      const source = words.map((word) => fold(word).folded.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join(GAP);
      return { fragment: new RegExp(source, "gu"), whole: new RegExp(EDGE + source + EDGE, "gu") };
    });
  }

  /** An element that holds text alone, made ready for `highlight`. */
  function text(element, matchesFragments) {
    return { element, matchesFragments, original: element.textContent };
  }

  /** Where a term lies in the original text: [start, end] for each match. */
  function find(part, term) {
    const { folded, origins } = (part.compared ??= fold(part.original));
    return [...folded.matchAll(part.matchesFragments ? term.fragment : term.whole)].map(({ index, 0: match }) => [
      origins[index],
      origins[index + match.length] ?? part.original.length,
    ]);
  }

  function mark({ element, original }, spans) {
    if (!spans.length && !element.firstElementChild) return;
    const pieces = [];
    let done = 0;
    for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
      if (end <= done) continue;
      pieces.push(original.slice(done, start), vrcda.element("mark", {}, original.slice(Math.max(start, done), end)));
      done = end;
    }
    element.replaceChildren(...pieces, original.slice(done));
  }

  /** Whether each term is in one of the texts that fit the selector. If so, the matches are highlighted. */
  function highlight(texts, wanted, selector) {
    const spans = texts.map((part) => wanted.map((term) => (part.element.matches(selector) ? find(part, term) : [])));
    const found = wanted.every((_, term) => spans.some((ofText) => ofText[term].length));
    if (found) texts.forEach((part, position) => mark(part, spans[position].flat()));
    return found;
  }

  return { terms, text, highlight };
})();
