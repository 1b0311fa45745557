import { getToolName, isToolUIPart } from "ai";
import { type ReactElement, useLayoutEffect, useRef, useState } from "react";

import type { Message, Part } from "./api";
import type { StoredChat } from "./useStoredChat";

const STATES: Record<string, string> = {
  "input-streaming": "Writing…",
  "input-available": "Working…",
  "approval-requested": "Please confirm",
  "approval-responded": "Decided",
  "output-available": "✓ Done",
  "output-error": "Failed",
  "output-denied": "Declined",
};
const NAMES: Record<string, string> = { book_table: "Book a table", time_zone: "Look up your time zone" };
const ENDINGS: Record<string, string> = {
  finished: "",
  waiting: "",
  stopped: "Stopped.",
  cancelled: "Stopped.",
  failed: "Something went wrong, and the reply could not be finished.",
};

type Props = { message: Message; chat: StoredChat; onEdit: () => void };

export function MessageView({ message, chat, onEdit }: Props): ReactElement {
  const isBeingWritten = chat.isAnswering && message === chat.messages.at(-1);
  const stop = isBeingWritten ? undefined : message.metadata?.stop;
  const ending = stop && (ENDINGS[stop] ?? "The reply ended early.");
  return (
    <article className={message.role}>
      {message.parts.map((part, index) => (
        <PartView key={index} part={part} chat={chat} />
      ))}
      {ending && <p className={`ending ${stop}`}>{ending}</p>}
      {message.role === "user" && (
        <button className="quiet" disabled={chat.isAnswering} onClick={onEdit}>
          Edit
        </button>
      )}
    </article>
  );
}

function PartView({ part, chat }: { part: Part; chat: StoredChat }): ReactElement | null {
  if (part.type === "text") return <Text text={part.text} />;
  if (part.type === "file" && part.mediaType.startsWith("image/")) return <img src={part.url} alt="Your photo" />;
  if (part.type === "file") return <p className="file">{part.filename ?? "A file"}</p>;
  if (!isToolUIPart(part)) return null;

  // While the model writes a booking, this has the fields so far.
  const booking = part.type === "tool-book_table" ? part.input : undefined;
  const details = [booking?.when, booking?.guests && `${booking.guests} guests`, booking?.note];
  return (
    <div className={`call ${part.state}`}>
      <span className="name">{NAMES[getToolName(part)] ?? getToolName(part)}</span>
      <span className="state">{STATES[part.state]}</span>
      {booking && <p className="details">{details.filter(Boolean).join(" · ")}</p>}
      {part.state === "approval-requested" && <Decision id={part.approval.id} chat={chat} />}
    </div>
  );
}

/** React would replace the whole text with each piece, and so end the reader's selection. */
function Text({ text }: { text: string }): ReactElement {
  const paragraph = useRef<HTMLParagraphElement>(null);
  useLayoutEffect(() => {
    const shown = paragraph.current?.firstChild as CharacterData | null;
    if (shown && text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
    else paragraph.current?.replaceChildren(text);
  }, [text]);
  return <p className="text" ref={paragraph} />;
}

function Decision({ id, chat }: { id: string; chat: StoredChat }): ReactElement {
  const [reason, setReason] = useState("");
  return (
    <fieldset disabled={chat.isAnswering}>
      <input
        aria-label="Reason"
        placeholder="If not, why?"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <button onClick={() => chat.decide(id, false, reason.trim() || undefined)}>Deny</button>
      <button className="primary" onClick={() => chat.decide(id, true)}>
        Approve
      </button>
    </fieldset>
  );
}
