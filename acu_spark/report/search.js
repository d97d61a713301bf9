// The search reads the cards. Each of their lines has `data-find`, which says what it is.

const WORD = /[\p{L}\p{N}\p{M}]+(?:['’‘`]\p{L}+)*/gu;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const WEIGHTS = { Name: 4, Likes: 4, Picks: 4, Favours: 4, Profile: 3, Dislikes: 1 };
const MOST_CARDS = 60;
const MOST_TITLES = 3;

function words(text) {
  const plain = word => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[’‘`]/g, "'");
  return [...text.matchAll(WORD)].map(found => ({
    key: plain(found[0]).replaceAll("'", ""),
    stem: plain(found[0]).replace(/'s$/, ""),
    start: found.index,
    end: found.index + found[0].length,
  }));
}

const isWhole = (word, key) => word.key === key || word.stem === key;
const isBegun = (word, key) => (UNSPACED.test(key) ? word.key.includes(key) : word.key.startsWith(key));

let index;

function searchIndex() {
  const known = new Map();
  const line = text => ({ text, words: known.get(text) ?? known.set(text, words(text)).get(text) });
  return (index ??= {
    titles: AUDIENCES.map(item => ({ ...item, ...line(item.name) })),
    cards: [...document.querySelectorAll("#cards article")].map(card => ({
      id: card.id,
      name: card.dataset.name,
      members: Number(card.dataset.members),
      lines: [...card.firstElementChild.querySelectorAll("[data-find]")].map(one => ({
        ...line(one.querySelector("span:not(.badge)").textContent),
        role: one.dataset.find,
        lift: Number(one.dataset.lift ?? 1),
        note: one.querySelector(".soft")?.textContent ?? "",
      })),
    })),
  });
}

// The words of a line that a phrase matches. A single word is a phrase too.
function hits(line, phrase, fits) {
  const starts = [...line.words.keys()].filter(at =>
    phrase.every((key, step) => line.words[at + step] && fits(line.words[at + step], key)));
  return starts.flatMap(at => line.words.slice(at, at + phrase.length));
}

function matching(lines, { phrases, fits, apart }) {
  const found = lines
    .map(line => ({ ...line, hits: phrases.map(phrase => hits(line, phrase, fits)) }))
    .filter(line => line.hits[apart ? "some" : "every"](marked => marked.length));
  return phrases.every((_, at) => found.some(line => line.hits[at].length)) ? found : [];
}

// From the strictest reading of a query to the loosest. The first that finds anything stands.
function readings(query) {
  const keys = text => words(text).map(word => word.key);
  const single = keys(query).map(key => [key]);
  const quoted = query.split(/["“”]/).flatMap((part, at) => (at % 2 ? [keys(part)] : keys(part).map(key => [key])));
  return [
    { phrases: quoted.filter(phrase => phrase.length), fits: isWhole },
    { phrases: single, fits: isWhole },
    { phrases: single, fits: isBegun, loose: true },
    { phrases: single, fits: isWhole, apart: true },
  ].filter(reading => reading.phrases.length);
}

// Segments come before ACUs, likes before dislikes, and then the higher lift.
function ranked(cards, reading) {
  const merit = line => WEIGHTS[line.role] + line.lift / (line.lift + 1);
  const score = card => merit(card.found[0]) + (card.id.startsWith("segment") ? 2 : 0);
  return cards
    .map(card => ({ ...card, found: matching(card.lines, reading).sort((a, b) => merit(b) - merit(a)) }))
    .filter(card => card.found.length)
    .sort((a, b) => score(b) - score(a) || b.members - a.members);
}

function find(query) {
  const { cards, titles } = searchIndex();
  const [, noun, number] = query.match(/^\s*(segment|acu|persona)?[\s#-]*(\d+)\s*$/i) ?? [];
  const kinds = noun ? [noun.toLowerCase().replace("persona", "acu")] : ["segment", "acu"];
  const numbered = kinds.flatMap(kind => cards.filter(card => card.id === `${kind}-${Number(number)}`));
  for (const reading of noun ? [] : readings(query)) {
    const found = ranked(cards.filter(card => !numbered.includes(card)), reading);
    const named = reading.apart || numbered.length ? [] : matching(titles, reading);
    if (found.length || named.length) return { cards: [...numbered, ...found], titles: named, loose: reading.loose };
  }
  return { cards: numbered, titles: [] };
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function highlighted(line) {
  const marked = line.words.filter(word => line.hits.flat().includes(word));
  const parts = marked.flatMap((word, at) => [
    line.text.slice(marked[at - 1]?.end ?? 0, word.start),
    element("mark", {}, line.text.slice(word.start, word.end)),
  ]);
  return [...parts, line.text.slice(marked.at(-1).end)];
}

function cardResult(card) {
  const found = card.found ?? [];
  const name = found.find(line => line.role === "Name");
  const lines = found.filter(line => line !== name).slice(0, 4).map(line =>
    element("li", {}, `${line.role} `, ...highlighted(line), " ", element("span", { className: "soft" }, line.note)));
  return element("article", { className: "box" },
    element("a", { href: `#${card.id}` }, `${card.name}: `, ...(name ? highlighted(name) : [card.lines[0].text])),
    element("span", { className: "soft" }, ` · ${card.members.toLocaleString("en")} members`),
    element("ul", {}, ...lines));
}

function audienceResult(title) {
  const rated = title.rows[0][3] !== null;
  const row = (tag, cells) => element("tr", {}, ...cells.slice(0, rated ? 4 : 3).map(cell => element(tag, {}, cell)));
  const rows = [...title.rows].sort((a, b) => b[2] - a[2]).slice(0, 12).map(([segment, support, lift, mean]) => {
    const card = searchIndex().cards.find(one => one.id === `segment-${segment}`);
    const link = element("a", { href: `#${card.id}` }, `${segment}: ${card.lines[0].text.split(": ")[0]}`);
    const share = 100 * support / card.members;
    return row("td", [link, `${share.toFixed(share < 1 ? 1 : 0)}%`, `${lift.toFixed(1)}×`, mean?.toFixed(1)]);
  });
  const head = element("thead", {}, row("th", ["Segment", "Members", "Lift", "Mean rating"]));
  return element("section", { className: "box" },
    element("h3", {}, "Who picks ", ...highlighted(title)),
    element("div", { className: "wide" }, element("table", {}, head, ...rows)));
}

function showResults(query) {
  const searching = query.trim() !== "";
  const { cards, titles, loose } = searching ? find(query) : { cards: [], titles: [] };
  const results = document.getElementById("results");
  results.hidden = !searching;
  document.getElementById("report").hidden = searching;
  results.replaceChildren(...titles.slice(0, MOST_TITLES).map(audienceResult), ...cards.slice(0, MOST_CARDS).map(cardResult));
  const count = (number, noun, most) =>
    `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}${number > most ? ` (the first ${most} are shown)` : ""}`;
  let status = `Found ${count(titles.length, "popular title", MOST_TITLES)} and ${count(cards.length, "card", MOST_CARDS)}.`;
  if (loose) status += " No whole word matches, so these only begin that way.";
  if (!cards.length && !titles.length) status = "Nothing matches. The report holds the popular titles, and those that set a group apart.";
  document.getElementById("found").textContent = searching ? status : "";
}
