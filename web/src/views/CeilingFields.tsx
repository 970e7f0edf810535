import { InputNumber } from "antd";
import type { SyntheticEvent } from "react";

import type { Ceilings } from "../api/schema";
import { t } from "../i18n";
import { setParams, useParam } from "../state/url";

// The parameters are in FLOP/s and byte/s, like the command's options of these names.
const FIELDS = [
  { key: "peak_flops", label: t("Peak arithmetic rate"), unit: "TFLOP/s", scale: 1e12 },
  { key: "peak_bandwidth", label: t("Peak bandwidth"), unit: "GB/s", scale: 1e9 },
];

function useRate(key: string): number | null {
  return asRate(Number(useParam(key)));
}

const asRate = (value: number) => (value >= 1 && Number.isFinite(value) ? value : null);

/** The ceilings that the user gave, once both are there. */
export function useGivenCeilings(): Ceilings | null {
  const [flops, bytes] = [useRate("peak_flops"), useRate("peak_bandwidth")];
  return flops && bytes ? { flops_per_second: flops, bytes_per_second: bytes } : null;
}

export function CeilingFields() {
  const isPartial = [useRate("peak_flops"), useRate("peak_bandwidth")].filter(Boolean).length === 1;
  return (
    <div className="row toolbar">
      <span className="muted">{isPartial ? t("Give both ceilings") : t("Your own ceilings")}</span>
      {FIELDS.map((field) => (
        <RateField key={field.key} field={field} />
      ))}
    </div>
  );
}

function RateField({ field: { key, label, unit, scale } }: { field: (typeof FIELDS)[number] }) {
  const rate = useRate(key);
  const commit = ({ target }: SyntheticEvent) => {
    const typed = Number((target as HTMLInputElement).value);
    setParams({ [key]: asRate(Math.round(typed * scale)) });
  };
  return (
    <InputNumber
      key={rate}
      className="rate"
      size="small"
      controls={false}
      min={0}
      aria-label={label}
      title={label}
      suffix={unit}
      defaultValue={rate ? rate / scale : undefined}
      onPressEnter={commit}
      onBlur={commit}
    />
  );
}
