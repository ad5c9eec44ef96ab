// Adding and editing a statement.

import { Refusal, json, route } from "./api.js";
import { CodeBox } from "./codebox.js";
import { attempt, bar, button, make, outcome, patch, problem, quiet } from "./dom.js";
import { Drafts } from "./drafts.js";
import { sameName } from "./format.js";
import { go, hashOf } from "./places.js";
import { readNow } from "./pulse.js";
import { periodMenu, tryOut } from "./tryout.js";

const EXAMPLE = "SELECT sensor, AVG(value) FROM Reading TUMBLE 1 min GROUP BY sensor";

/** @param {string} name @returns {Promise<Statement | undefined>} */
function current(name) {
  return json(route(["statements", name])).catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));
}

/** @param {string} edited empty for a new one @returns {Page} */
export function editorPage(edited) {
  const drafts = new Drafts(edited ? `statement/${edited}` : "new");
  const found = drafts.own();
  /** The version that the text began as. */
  let version = found?.version;
  let isReady = Boolean(found) || !edited;
  const name = make("input", { required: true, spellcheck: false, readOnly: Boolean(edited), autocomplete: "off" });
  const box = new CodeBox("Text", EXAMPLE, keep);
  const [remarks, place, tried, period] = [make("div", { className: "stack" }), outcome(), outcome(), periodMenu()];
  const keepsHistory = make("input", { type: "checkbox", checked: true });
  const historyNote = make("span");
  const back = edited ? hashOf("watch", edited) : "#";
  const discard = button("Discard the draft", () => {
    drafts.discard();
    location.hash = back;
  });
  [name.value, name.oninput, box.value, discard.hidden] = [
    edited || (found?.name ?? ""),
    keep,
    found?.text ?? "",
    !found,
  ];

  function keep() {
    drafts.keep({ name: name.value, text: box.value, version });
    [isReady, discard.hidden] = [true, false];
    // Those rows were another text's.
    tried.replaceChildren();
  }

  /** @param {Draft} draft */
  function takeOver(draft) {
    [name.value, box.value, version] = [edited || draft.name, draft.text, draft.version];
    keep();
    readNow();
  }

  /** @param {string} id */
  async function conflict(id) {
    const theirs = await current(id);
    const anyway = button(theirs ? "Replace it with mine" : "Create it again", () => save(theirs?.version), "danger");
    const what = !theirs ? "been deleted." : "been changed by someone else. It now reads:";
    const why = edited && version ? `Not saved: ${id} has ${what}` : `Not saved: there is already a statement ${id}.`;
    return [problem(why), theirs && make("pre", {}, theirs.text), bar(anyway)];
  }

  /** @param {string | undefined} replaced the version, or none to create it */
  function save(replaced) {
    const id = name.value.trim();
    const path = route(["statements", id], { warm: keepsHistory.checked });
    const headers = new Headers(replaced ? { "If-Match": `"${replaced}"` } : { "If-None-Match": "*" });
    const put = async () => {
      if (/^\.*$/.test(id)) throw new Error("Its name needs more than dots and spaces.");
      try {
        /** @type {Statement} */
        const saved = await box.check(
          json(path, { method: "PUT", body: box.value, headers: Object.fromEntries(headers) }),
        );
        drafts.discard();
        await readNow();
        // Its page shows those of its text.
        const shown = ((await current(id).catch(() => saved))?.warnings ?? []).map((own) => own.warning);
        const general = (saved.warnings ?? []).filter((own) => ![saved.note, ...shown].includes(own.warning));
        const note = `Saved. ${saved.note?.replace(/; \?warm=true.*/, "").replaceAll("`", "")}.`;
        if (root.isConnected) go(hashOf("watch", saved.name), [note, ...general.map((own) => own.warning)]);
      } catch (error) {
        if (error instanceof Refusal && error.status === 412) return conflict(id);
        throw error;
      }
    };
    return attempt(place, put, keepsHistory.checked ? "Saving, and refilling it from the stored events…" : "Saving…");
  }

  const tryIt = () => attempt(tried, () => tryOut(name.value.trim() || "draft", box, period.value), "Trying…");
  const root = make(
    "form",
    { className: "card" },
    make("h1", {}, edited ? "Edit statement" : "New statement"),
    remarks,
    make("label", { className: "field" }, "Name", name),
    box.root,
    make("label", { className: "check" }, keepsHistory, historyNote),
    bar(
      make("button", { className: "primary" }, "Save"),
      button("Try", tryIt),
      period,
      make("a", { className: "button", href: back }, "Back"),
      discard,
    ),
    place,
    tried,
  );
  root.onsubmit = (event) => {
    event.preventDefault();
    save(version);
  };

  /** @param {Reading} reading */
  function draw({ stats, statements }) {
    const stands = statements.find((own) => sameName(own.name, edited));
    // Until something is typed, the box follows the server.
    if (!isReady && stands && stands.version !== version) [box.value, version] = [stands.text, stands.version];
    if (!stats.durable) keepsHistory.checked = false;
    keepsHistory.disabled = !stats.durable;
    const how = stats.durable
      ? "it starts as if it had always run"
      : "this needs a server with --data, so it starts empty";
    patch(historyNote, `Keep history: ${how}`);
    const fate = stands
      ? "Someone else has changed it since this draft began."
      : `There is no statement ${edited} now.`;
    patch(
      remarks,
      drafts.offer(takeOver),
      found && quiet("This is your unsaved draft."),
      stands?.in_rules_file && quiet("Change it in the rules file too, or the next start undoes this edit."),
      Boolean(edited) && (!stands || stands.version !== version) && make("p", { className: "warn" }, fate),
    );
  }

  return { root, draw };
}
