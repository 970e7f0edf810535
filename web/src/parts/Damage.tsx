import { Alert } from "antd";

import { t } from "../i18n";
import { serverText } from "../i18n/server";

interface Props {
  warnings: string[];
  /** Where a view shows several traces, which of them is meant. */
  name?: string;
}

/** Says that figures come from a file that is cut short or had to be repaired. */
export function Damage({ warnings, name }: Props) {
  if (warnings.length === 0) return null;
  const damage = warnings.map(serverText).join(t("; "));
  const title = name
    ? t("The file of {name} is damaged: {damage}.", { name, damage })
    : t("The file is damaged: {damage}.", { damage });
  return <Alert key={title} type="warning" showIcon closable title={title} />; // the key reopens it for other damage
}
