// Uses the class behind `useChat`. After each exchange its messages must equal the server's.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from "ai";

const api = `${process.env.SERVER}/chats`;
const model = `${process.env.SERVER}/model`;
const usesChats = process.env.HOST === "replicas";
const check = (name, body) => test(name, { timeout: 60_000 }, body);
const checkOwnRuns = (name, body) => usesChats || check(name, body);
const checkChats = (name, body) => usesChats && check(name, body);
const goOn = () => fetch(model, { method: "POST" });
const requests = async () => (await fetch(model)).json();

class Chat extends AbstractChat {
  data = [];
  posts = 0;
  /** Every state that a call has had. */
  states = new Set();

  constructor({ id = crypto.randomUUID(), messages = [], transport, ...options } = {}) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => {
        state.messages = state.messages.with(index, structuredClone(message));
        for (const call of this.calls) this.states.add(`${call.state} ${JSON.stringify(call.input)}`);
      },
      snapshot: (thing) => structuredClone(thing),
    };
    const counting = (url, init) => {
      if (init.method === "POST") this.posts += 1;
      return fetch(url, init);
    };
    transport = new DefaultChatTransport({ api, fetch: counting, ...transport });
    super({ id, state, transport, onData: (part) => this.data.push(part), ...options });
  }

  get calls() {
    return this.messages.flatMap((message) => message.parts).filter((part) => part.toolCallId);
  }

  get texts() {
    return this.lastMessage.parts.filter((part) => part.type === "text").map((part) => part.text);
  }

  async recorded() {
    return validateUIMessages({ messages: await (await fetch(`${api}/${this.id}`)).json() });
  }

  async agrees() {
    assert.equal(this.error, undefined);
    await validateUIMessages({ messages: this.messages });
    assert.deepEqual(comparable(this.messages), comparable(await this.recorded()));
  }

  async answer(approved) {
    await this.addToolApprovalResponse({ id: this.calls.at(-1).approval.id, approved });
    await this.sendMessage();
  }

  async until(holds) {
    for (let waited = 0; !(await holds()); waited += 10) {
      assert.ok(waited < 30_000, `${holds} never held for ${JSON.stringify(this.messages)}`);
      await pause(10);
    }
  }

  async settled() {
    do await pause(100);
    while (this.status === "submitted" || this.status === "streaming");
  }

  /** Sends "slow", and waits for the first half of its answer. */
  async beginSlowly() {
    const sending = this.sendMessage({ text: "slow" });
    await this.until(() => this.lastMessage?.role === "assistant" && this.texts[0] === "First half,");
    return { sending };
  }

  /** What the model read for the last answer is what the page shows before that. */
  async modelAgrees() {
    const texts = this.messages.flatMap((message) => message.parts).filter((part) => part.type === "text");
    assert.deepEqual((await requests()).at(-1), texts.slice(0, -1).map((part) => part.text));
  }
}

// Only `Chats` stores the ids of the user's messages, reasoning is only streamed, and only a streamed text has a state.
function comparable(messages) {
  return JSON.parse(JSON.stringify(messages)).map(({ id, role, metadata, parts }) => ({
    id: role === "assistant" || usesChats ? id : "",
    role,
    metadata,
    parts: parts
      .filter((part) => part.type !== "reasoning")
      .map((part) => (part.type === "text" ? { text: part.text, isOpen: part.state === "streaming" } : part)),
  }));
}

async function chatAfter(...prompts) {
  const chat = new Chat();
  for (const text of prompts) await chat.sendMessage({ text });
  return chat;
}

check("text, reasoning, and calls that succeed, fail or are refused", async () => {
  const chat = await chatAfter("hello\n\ndata: [DONE]\u2028", "look", "fail", "never");
  await chat.agrees();
  assert.deepEqual(chat.calls.map((call) => call.state), ["output-available", "output-error", "output-denied"]);
  assert.equal(chat.calls[0].output.found, "secret result");
  assert.equal(chat.lastMessage.parts[1].text, "secret thought");
  assert.deepEqual(chat.data.map((part) => [part.type, part.data.text]), [["data-log", "secret log"]]);
});

for (const prompt of ["pay", "settle"]) {
  for (const approved of [true, false]) {
    check(`${prompt} waits, and is ${approved ? "approved" : "denied"} in the page`, async () => {
      const first = await chatAfter(prompt);
      await first.agrees();
      assert.equal(first.calls.at(-1).approval.requestReason, "secret question");

      const reloaded = new Chat({ id: first.id, messages: await first.recorded() });
      await reloaded.answer(approved);
      await reloaded.agrees();
      assert.equal(reloaded.calls.at(-1).state, approved ? "output-available" : "output-denied");
      assert.deepEqual(reloaded.texts, ["One moment.", "Done."]);
    });
  }
}

check("the page gives a call's result", async () => {
  const chat = await chatAfter("pick");
  await chat.addToolOutput({ tool: "pick", toolCallId: chat.calls[0].toolCallId, output: { color: "teal" } });
  await chat.sendMessage();
  await chat.agrees();
  assert.deepEqual(chat.texts, ["One moment.", "Done."]);
});

check("a call waits in the background, and is approved elsewhere", async () => {
  const chat = await chatAfter("later", "hello");
  await chat.agrees();
  assert.equal(chat.calls[0].state, "approval-requested");
  await fetch(`${api}/${chat.id}/approve`, { method: "POST" });
  await chat.sendMessage();
  assert.equal(chat.error, undefined);
  assert.deepEqual(chat.texts, ["You said hello", "Done."]);
  const [, { parts }] = await chat.recorded();
  assert.equal(chat.data.at(-1).data.state, "output-available");
  assert.deepEqual(chat.data.at(-1).data, parts.find((part) => part.toolCallId));
});

check("a call of an earlier message is approved in the page", async () => {
  const chat = await chatAfter("later", "hello");
  await chat.answer(true);
  assert.equal(chat.error, undefined);
  assert.equal(chat.calls[0].state, "output-available");
  assert.equal(chat.messages.length, 4);
});

check("a reload in the middle of a reply, and a steering message", async () => {
  const first = new Chat();
  const { sending } = await first.beginSlowly();
  const reloaded = new Chat({ id: first.id, messages: await first.recorded() });
  const resuming = reloaded.resumeStream();
  await reloaded.until(() => reloaded.texts[0] === "First half,");

  await fetch(`${api}/${first.id}/steer`, { method: "POST", body: "faster" });
  await goOn();
  await Promise.all([sending, resuming]);
  for (const chat of [first, reloaded]) {
    await chat.agrees();
    assert.deepEqual(chat.texts, ["First half, second half.", "You said faster"]);
  }
});

checkOwnRuns("a reader who has missed pieces gets the whole reply", async () => {
  const chat = await chatAfter("long");
  const late = new Chat({ id: chat.id, messages: chat.messages.slice(0, 1) });
  await late.resumeStream();
  await chat.agrees();
  await late.agrees();
});

check("the text of a failed attempt is taken back", async () => {
  const chat = await chatAfter("flaky");
  await chat.agrees();
  assert.deepEqual(chat.texts, ["You said flaky"]);

  await chat.sendMessage({ text: "broken" });
  assert.equal(chat.error.message, "Something went wrong.");
  assert.deepEqual(chat.texts, []);
  assert.equal((await chat.recorded()).at(-1).metadata.stop, "failed");
});

check("regenerate and edit", async () => {
  const chat = await chatAfter("one", "two", "three");
  await chat.regenerate();
  await chat.agrees();
  await chat.sendMessage({ text: "second", messageId: chat.messages[2].id });
  await chat.agrees();
  assert.deepEqual([chat.messages.length, chat.texts], [4, ["You said second"]]);
  await chat.modelAgrees();
});

check("files come back as they were sent", async () => {
  const files = [
    { type: "file", mediaType: "image/png", url: "data:image/png;base64,iVBORw0KGgo=" },
    { type: "file", mediaType: "application/pdf", filename: "a.pdf", url: "data:application/pdf;base64,JVBERi0=" },
  ];
  const chat = new Chat();
  await chat.sendMessage({ text: "these", files });
  await chat.agrees();
});

check("arguments stream where the view shows them", async () => {
  const chat = await chatAfter("pay");
  await chat.agrees();
  assert.ok(chat.states.has("input-streaming {}") && chat.states.has('input-streaming {"note":"secret argument"}'));
  assert.equal(chat.lastMessage.parts[1].text, "secret thought");
  assert.ok(![...(await chatAfter("look")).states].some((state) => state.startsWith("input-streaming")));
});

check("`onToolCall` gets a call only while it waits for the page", async () => {
  const handed = [];
  const onToolCall = ({ toolCall: { toolName: tool, toolCallId } }) => {
    handed.push(tool);
    chat.addToolOutput({ tool, toolCallId, output: "teal" });
  };
  const chat = new Chat({ onToolCall, sendAutomaticallyWhen: hasResults });
  for (const text of ["look", "pick"]) await chat.sendMessage({ text });
  await chat.settled();
  await chat.agrees();
  assert.deepEqual([handed, chat.posts, chat.texts], [["pick"], 3, ["One moment.", "Done."]]);
});

checkChats("a second message in mid-stream shows once, and later ones are found by their ids", async () => {
  const chat = new Chat();
  const { sending } = await chat.beginSlowly();
  const steering = chat.sendMessage({ text: "faster" });
  await chat.until(async () => (await chat.recorded()).length === 3);
  await goOn();
  await Promise.all([sending, steering]);
  await chat.agrees();
  await chat.modelAgrees();

  await chat.sendMessage({ text: "my card is 4111" });
  await chat.regenerate();
  await chat.agrees();
  await chat.modelAgrees();
  await chat.sendMessage({ text: "slower", messageId: chat.messages[2].id });
  await chat.agrees();
  assert.deepEqual((await requests()).at(-1), ["slow", "First half, second half.", "slower"]);
});

checkChats("an approval that the back end ignores is posted once, and can be given again", async () => {
  const chat = new Chat({ id: `ignored-${crypto.randomUUID()}`, sendAutomaticallyWhen: hasApprovals });
  await chat.sendMessage({ text: "pay" });
  for (const posts of [2, 3]) {
    await chat.addToolApprovalResponse({ id: chat.calls[0].approval.id, approved: true });
    await chat.settled();
    await chat.agrees();
    assert.deepEqual([chat.posts, chat.calls[0].state], [posts, "approval-requested"]);
  }
});

checkChats("a result that the back end ignores is posted once", async () => {
  const onToolCall = ({ toolCall: { toolCallId } }) => void chat.addToolOutput({ tool: "pick", toolCallId, output: 1 });
  const chat = new Chat({ id: `ignored-${crypto.randomUUID()}`, onToolCall, sendAutomaticallyWhen: hasResults });
  await chat.sendMessage({ text: "pick" });
  await chat.settled();
  assert.equal(chat.posts, 2);
});

checkChats("a page that is behind on its message is sent the rest", async () => {
  const first = await chatAfter("pay");
  const second = new Chat({ id: first.id, messages: await first.recorded() });
  await first.answer(true);
  await second.answer(false);
  await second.agrees();
  assert.deepEqual([second.calls[0].state, second.texts], ["output-available", ["One moment.", "Done."]]);
});

const lastOnly = {
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
    body: { id, message: messages.at(-1), trigger, messageId },
  }),
};

for (const [form, transport] of Object.entries({ messages: {}, message: lastOnly })) {
  check(`the stream tells of a call that a new message has denied, with \`${form}\``, async () => {
    const chat = new Chat({ transport });
    for (const text of ["pay", "hello"]) await chat.sendMessage({ text });
    const denied = (await chat.recorded())[1].parts.at(-1);
    assert.equal(denied.state, "output-denied");
    assert.deepEqual(chat.data.at(-1).data, denied);
  });
}

checkChats("a page can post only its last message", async () => {
  const chat = new Chat({ transport: lastOnly });
  for (const text of ["one", "pay"]) await chat.sendMessage({ text });
  await chat.answer(true);
  await chat.agrees();
  await chat.sendMessage({ text: "two", messageId: chat.messages[2].id });
  await chat.regenerate();
  await chat.agrees();
  await chat.modelAgrees();
});

for (const next of ["send", "regenerate", "resume"]) {
  checkChats(`a reply that is stopped keeps its sentence, and then: ${next}`, async () => {
    const chat = new Chat();
    const { sending } = await chat.beginSlowly();
    await fetch(`${api}/${chat.id}/stop`, { method: "POST" });
    await sending;
    await chat.agrees();
    assert.deepEqual([chat.texts, chat.lastMessage.metadata.stop], [["First half,"], "stopped"]);

    const asked = (await requests()).length;
    const going = next === "regenerate" ? chat.regenerate() : chat.sendMessage(next === "send" ? { text: "why" } : undefined);
    await chat.until(async () => (await requests()).length > asked);
    await goOn();
    await going;
    await chat.agrees();
    await chat.modelAgrees();
    assert.deepEqual(chat.texts, [next === "send" ? "You said why" : "First half, second half."]);
  });
}

checkChats("a message whose response was lost is answered once", async () => {
  const twice = async (url, init) => {
    await (await fetch(url, init)).text();
    return fetch(url, init);
  };
  const asked = (await requests()).length;
  const chat = new Chat({ transport: { fetch: twice } });
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two", messageId: chat.messages[0].id });
  await chat.agrees();
  assert.deepEqual((await requests()).slice(asked), [["one"], ["two"]]);
});

checkChats("a wait has its deadline", async () => {
  const chat = await chatAfter("nap");
  const wait = chat.calls[1];
  assert.equal(wait.type, "tool-ctx.sleep");
  assert.ok(Math.abs(chat.lastMessage.metadata.deadlines[wait.toolCallId] - Date.now()) < 60_000);
  await chat.until(async () => (await chat.recorded())[1].metadata.stop === "finished");
});
