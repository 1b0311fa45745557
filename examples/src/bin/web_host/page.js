// Whatever the server sends enters the page through `add`, as text and never as HTML.

const [log, form, status, resume] = ["main", "form", "#status", "#resume"].map((selector) =>
  document.querySelector(selector),
);
const cards = new Map();
let reply = null;

// A sign-in link ends with the user's key, which is kept for this tab and taken out of the address.
if (location.hash) sessionStorage.userKey = location.hash.slice(1);
const chat = new URLSearchParams(location.search).get("chat") ?? crypto.randomUUID();
history.replaceState(null, "", `/?${new URLSearchParams({ chat })}`);

function add(parent, className, text = "", tag = "div") {
  const element = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(element);
}

function showCall(id, name, json) {
  if (!cards.has(id)) cards.set(id, add(log, "call"));
  const card = cards.get(id);
  card.replaceChildren();
  add(card, "command", `${name} ${json}`);
  return card;
}

function showResult(id, text) {
  cards.get(id).querySelector(".question")?.remove();
  add(cards.get(id), "result", text);
}

// The arguments shown are those that the command will get.
function showQuestion({ id, name, arguments: args, reason }) {
  const question = add(showCall(id, name, JSON.stringify(args)), "question");
  add(question, "", reason, "span");
  for (const [label, action, style] of [["Approve", "approve", "primary"], ["Deny", "deny", ""]]) {
    const onclick = () => act({ action, call: id });
    // The run still holds the conversation. `exclusively` enables the button when it has ended.
    Object.assign(add(question, style, label, "button"), { onclick, disabled: true });
  }
}

function showEvent(event) {
  switch (event.type) {
    case "text":
      return (reply ??= add(log, "assistant")).append(event.text);
    case "retry":
      return reply?.replaceChildren();
    case "replied":
      return (reply = null);
    case "call":
      return showCall(event.id, event.name, JSON.stringify(event.arguments));
    case "result":
      return showResult(event.id, event.output.text);
    case "pending":
      return showQuestion(event.call);
    case "error":
      throw new Error(event.text);
    case "end":
      if (["finished", "waiting"].includes(event.outcome.stop)) return;
      throw new Error(`The run stopped early: ${event.outcome.stop.replaceAll("_", " ")}.`);
  }
}

async function request(action) {
  const response = await fetch(`/chats/${encodeURIComponent(chat)}`, {
    method: action ? "POST" : "GET",
    headers: { authorization: `Bearer ${sessionStorage.userKey}`, "content-type": "application/json" },
    body: JSON.stringify(action),
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function load() {
  const { user, messages, pending } = await (await request()).json();
  document.querySelector("#user").textContent = user;
  log.replaceChildren();
  cards.clear();
  for (const { role, content, calls = [], call_id } of messages) {
    if (role === "tool") showResult(call_id, content);
    else if (content) add(log, role, content);
    for (const call of calls) showCall(call.id, call.name, call.arguments);
  }
  pending.forEach(showQuestion);
  const last = messages.at(-1);
  resume.hidden = pending.length > 0 || !last || (last.role === "assistant" && !last.calls);
}

async function stream(action) {
  const reader = (await request(action)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) showEvent(JSON.parse(line));
    log.scrollTop = log.scrollHeight;
  }
}

// One thing happens at a time, and a failure is shown.
async function exclusively(work) {
  const disable = (disabled) =>
    document.querySelectorAll("button").forEach((button) => (button.disabled = disabled));
  disable(true);
  status.textContent = "";
  await work().catch((error) => (status.textContent = error.message));
  disable(false);
  log.scrollTop = log.scrollHeight;
}

// Events show the run as it goes. What stays is what the store holds, even after a failure.
function act(action) {
  reply = null;
  resume.hidden = true;
  return exclusively(() => stream(action).finally(load));
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const text = form.elements.text.value;
  const before = log.querySelectorAll(".user").length;
  add(log, "user", text);
  form.reset();
  await act({ action: "say", text });
  // A message that was refused goes back into the box.
  if (log.querySelectorAll(".user").length === before) form.elements.text.value ||= text;
};
resume.onclick = () => act({ action: "resume" });
// Pasting another user's link into this tab may change no more than the fragment.
onhashchange = () => location.reload();
exclusively(load);
