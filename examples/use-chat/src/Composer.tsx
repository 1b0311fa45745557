import { convertFileListToFileUIParts, type FileUIPart, generateId } from "ai";
import { type ReactElement, useEffect, useRef, useState } from "react";

import type { Message, Part } from "./api";
import type { StoredChat } from "./useStoredChat";

type Props = { chat: StoredChat; edited?: Message; onEditEnd: () => void; onSend: () => void };
/** Its id changes with its content, so only the very same message counts as sent before. */
type Draft = { id: string; text: string; files: FileUIPart[] };

const draftOf = (text: string, files: FileUIPart[]): Draft => ({ id: generateId(), text, files });

export function Composer({ chat, edited, onEditEnd, onSend }: Props): ReactElement {
  const [draft, setDraft] = useState(() => draftOf("", []));
  const { text, files } = draft;
  const isEmpty = !text.trim() && files.length === 0;
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);

  useEffect(() => {
    if (!edited) return;
    const texts = edited.parts.flatMap((part) => (part.type === "text" ? [part.text] : []));
    setDraft(draftOf(texts.join("\n"), edited.parts.filter((part) => part.type === "file")));
    field.current?.focus();
  }, [edited]);

  function clear(): void {
    setDraft(draftOf("", []));
    onEditEnd();
  }

  async function submit(): Promise<void> {
    if (isEmpty || !chat.isLoaded) return;
    const parts: Part[] = text.trim() ? [...files, { type: "text", text }] : files;
    clear();
    onSend();
    const wasSent = await (edited ? chat.edit(edited.id, parts) : chat.send(draft.id, parts));
    if (!wasSent) setDraft((next) => (next.text ? draftOf(`${text}\n${next.text}`, [...files, ...next.files]) : draft));
  }

  async function attach(input: HTMLInputElement): Promise<void> {
    const added = await convertFileListToFileUIParts(input.files ?? undefined);
    input.value = "";
    setDraft((draft) => draftOf(draft.text, [...draft.files, ...added]));
  }

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        submit();
      }}
    >
      {edited && (
        <p className="editing">
          This replaces your message, and all that came after it.
          <button type="button" className="quiet" onClick={clear}>
            Cancel
          </button>
        </p>
      )}
      {files.length > 0 && (
        <div className="attached">
          {files.map((file, index) => (
            <button
              key={index}
              type="button"
              aria-label={`Remove ${file.filename ?? "photo"}`}
              onClick={() => setDraft(draftOf(text, files.toSpliced(index, 1)))}
            >
              {file.filename ?? "Photo"} ×
            </button>
          ))}
        </div>
      )}
      <input ref={picker} type="file" accept="image/*,.pdf" multiple hidden onChange={(event) => attach(event.target)} />
      <button type="button" aria-label="Attach" title="Attach a photo or a PDF" onClick={() => picker.current?.click()}>
        +
      </button>
      <textarea
        ref={field}
        aria-label="Message"
        placeholder={chat.isAnswering ? "Add something" : "Write a message"}
        rows={1}
        autoFocus
        value={text}
        onChange={(event) => setDraft(draftOf(event.target.value, files))}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          submit();
        }}
      />
      {chat.isAnswering && (
        <button type="button" onClick={chat.stop}>
          Stop
        </button>
      )}
      <button className="primary" disabled={isEmpty || !chat.isLoaded}>
        Send
      </button>
    </form>
  );
}
