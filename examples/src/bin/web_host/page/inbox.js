// @ts-check
// The manager's inbox: every refund that waits, in any customer's chat, and what became of the last ones.

import { arrange, find, forever, pause, request, setText, showProblem, timeOf } from "./common.js";

/**
 * @typedef {{id: string, reason: string, arguments: {order: number, dollars: number}}} PendingCall
 * @typedef {{chat: string, about: {user: string, title: string}, call: PendingCall}} Item
 * @typedef {Item & {until: number | null, refunded: number | null}} Waiting
 * @typedef {{paid: boolean, text: string}} Result
 * @typedef {{time: number, by: string | null, approved: boolean, dollars: number, reason: string | null}} Verdict
 * @typedef {Item & Verdict & {result: Result | null}} Decided
 */

/** @type {Map<string, HTMLElement>} A card keeps its element, since somebody may be typing in it. */
let cards = new Map();
let started = 0;
let shown = 0;

/** @type {() => void} */
export function showInbox() {
  history.replaceState(null, "", "/?inbox");
  find("#place").textContent = "Inbox";
  find("#inbox").hidden = false;
  forever(async () => {
    await refresh();
    await pause(1000);
  });
}

/** @type {() => Promise<void>} */
async function refresh() {
  const number = (started += 1);
  // In this order, a refund that is decided in between is in both lists, and never in neither.
  /** @type {Waiting[]} */
  const waiting = await (await request("/inbox")).json();
  /** @type {Decided[]} */
  const decided = await (await request("/decisions")).json();
  if (number < shown) return;
  shown = number;

  const earlier = cards;
  cards = new Map();
  /** @type {<T extends Item>(template: string, item: T, fill: (card: any, item: T) => void) => HTMLElement} */
  const cardFor = (template, item, fill) => {
    const key = template + keyOf(item);
    const card = earlier.get(key) ?? find(template).content.firstElementChild.cloneNode(true);
    cards.set(key, card);
    setText(find(".customer", card), item.about.user);
    setText(find(".question", card), item.call.reason);
    fill(card, item);
    return card;
  };
  const settled = new Set(decided.map(keyOf));
  const open = waiting.filter((item) => !settled.has(keyOf(item)));
  arrange(find("#requests"), open.map((item) => cardFor("#request", item, fillRequest)));
  // An approval that was taken back has two decisions, of which the later one counts.
  const last = new Map(decided.sort((a, b) => a.time - b.time).map((item) => [keyOf(item), item]));
  arrange(find("#decisions"), [...last.values()].reverse().map((item) => cardFor("#decision", item, fillDecision)));
}

/** @type {(item: Item) => string} */
const keyOf = ({ chat, call }) => JSON.stringify([chat, call.id]);

/** @type {(card: HTMLFormElement, item: Waiting) => void} */
function fillRequest(card, { chat, about, call, until, refunded }) {
  setText(find(".quote", card), `“${about.title}”`);
  setText(find(".until", card), until ? `Expires ${timeOf(until)}` : "");
  setText(find(".refunded", card), refunded ? `$${refunded} has been refunded on this order.` : "");
  card.dollars.defaultValue = call.arguments.dollars;
  // Enter would press the form's first button, which approves.
  card.reason.onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    card.requestSubmit(find("[value=deny]", card));
  };
  card.onsubmit = async (event) => {
    event.preventDefault();
    const isApproved = event.submitter?.getAttribute("value") === "approve";
    const dollars = isApproved ? card.dollars.valueAsNumber : null;
    const fields = find("fieldset", card);
    fields.disabled = true;
    showProblem();
    try {
      await request("/inbox", { chat, call: call.id, dollars, reason: card.reason.value });
    } catch (error) {
      fields.disabled = false;
      showProblem(error instanceof TypeError ? { message: "That may not have arrived." } : /** @type {Error} */ (error));
    }
    await refresh().catch(() => {});
  };
}

/** @type {(card: HTMLElement, item: Decided) => void} */
function fillDecision(card, { by, time, approved, dollars, reason, result }) {
  const denial = by ? `${by} denied it` : "It was withdrawn";
  setText(find(".verdict", card), approved ? `${by} approved $${dollars}, ${timeOf(time)}` : `${denial}: ${reason}`);
  const outcome = find(".result", card);
  outcome.hidden = !approved;
  outcome.className = `result ${result ? (result.paid ? "paid" : "unpaid") : ""}`;
  if (!result) return setText(outcome, "Not paid yet.");
  // The result is written for the model, and only its first line is news to a manager.
  const text = result.text.split("\n")[0].replace(/^\[ERROR\] (denied: )?/, "");
  setText(outcome, result.paid ? `✓ ${text}` : `Not paid: ${text}`);
}
