import { type Phrase, translated } from ".";
import { zhDamage } from "./zhDamage";
import { zhErrors } from "./zhErrors";

const PHRASES = Object.keys({ ...zhDamage, ...zhErrors }) as Phrase[];

/** An error, a warning or a note from the server, in the page's language. */
export const serverText = (sentence: string) => translated(sentence, PHRASES);
