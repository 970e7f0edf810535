/** Phrases are written in English where they are used. TypeScript refuses one that `zh.ts` lacks. */

import { prefer, preference } from "../state/preferences";
import { writeUrl } from "../state/url";
import { zh } from "./zh";

export type Phrase = keyof typeof zh;
export type Language = "en" | "zh";

const wanted = [preference("lang") ?? "", ...navigator.languages].find((tag) => /^(en|zh)\b/.test(tag));
export const language: Language = wanted?.startsWith("zh") ? "zh" : "en";

/** The phrase in the page's language, with each `{name}` filled in. */
export function t(phrase: Phrase, values: Record<string, string | number> = {}): string {
  const text: string = language === "zh" ? zh[phrase] : phrase;
  return text.replace(/\{(\w+)\}/g, (_, name: string) => String(values[name]));
}

/** Loads the page anew, so that `t` may be called anywhere. The URL brings everything else back. */
export function switchLanguage(next: Language): void {
  prefer("lang", next);
  writeUrl();
  location.reload();
}

/** A sentence from the server, translated if it fits one of `phrases`, and so is a `{cause}` within it. */
export function translated(sentence: string, phrases: Phrase[]): string {
  for (const phrase of phrases) {
    const pattern = phrase.replace(/[.()[\]?*+$]/g, "\\$&").replace(/\{(\w+)\}/g, "(?<$1>.+?)");
    const match = new RegExp(`^${pattern}$`).exec(sentence);
    if (match) return t(phrase, { ...match.groups, cause: translated(match.groups?.cause ?? "", phrases) });
  }
  return sentence;
}
