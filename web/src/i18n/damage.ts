import { type Phrase, translated, t } from ".";
import { zhDamage } from "./zhDamage";

export const damageText = (sentence: string) => translated(sentence, Object.keys(zhDamage) as Phrase[]);

export function failureText(sentence: string): string {
  const { file, cause } = /^cannot open (?<file>.+?): (?<cause>.+)$/.exec(sentence)?.groups ?? {};
  return file && cause ? t("cannot open {file}: {cause}", { file, cause: damageText(cause) }) : sentence;
}
