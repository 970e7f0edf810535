import { CloseOutlined, ColumnWidthOutlined } from "@ant-design/icons";
import { Button, Popover, Select, Space } from "antd";
import { useState } from "react";

import { type TraceName, useApi } from "../api/client";
import { distinct } from "../format";
import { t } from "../i18n";
import { asOther, choosePart, type Part, partOf } from "../state/navigation";
import { useParam } from "../state/url";
import { releaseKeys } from "./TracePicker";

export const WHOLE = partOf({});

/** The part of the trace that every view is about, as the command's options of these names choose it. */
export function usePart(prefix = ""): Part {
  return {
    step_name: useParam(`${prefix}step_name`) ?? undefined,
    steps: useParam(`${prefix}steps`) ?? undefined,
    within: useParam(`${prefix}within`) ?? undefined,
  };
}

/** With `isOther`, of a comparison's second trace, which follows the first until it is given a part of its own. */
export function PartPicker({ trace, isOther = false }: { trace: TraceName; isOther?: boolean }) {
  const { step_name, steps, within } = usePart(isOther ? "other_" : "");
  const choose = (changes: Part) => choosePart(isOther ? asOther(changes) : changes);
  const unchosen = isOther ? t("Same steps") : t("All steps");
  const [isOpen, setOpen] = useState(false);
  const choices = useApi("/api/choices", isOpen || steps ? { ...trace, step_name } : null).data;
  const names = choices?.steps ?? [];
  const [start, stop] = (steps ?? ":").split(":").map((bound) => (bound ? Number(bound) : undefined));
  const kept = [...names.keys()].slice(start, stop);
  const [first = 0, last = names.length - 1] = [kept[0], kept.at(-1)];
  const chooseSteps = (from: number, to: number) =>
    choose({ steps: from === 0 && to === names.length - 1 && !isOther ? undefined : `${from}:${to + 1}` });

  const options = names.map((name, value) => ({ value, label: name }));
  const stepField = (label: string, value: number, onChange: (value: number) => void) => (
    <div className="row">
      <span>{label}</span>
      <Select
        aria-label={label}
        showSearch={{ optionFilterProp: "label" }}
        options={options}
        value={names.length ? value : undefined}
        onChange={onChange}
        onSelect={releaseKeys}
      />
    </div>
  );
  const fields = (
    <div className="menu filters">
      {stepField(t("First step"), first, (from) => chooseSteps(from, Math.max(from, last)))}
      {stepField(t("Last step"), last, (to) => chooseSteps(Math.min(first, to), to))}
      <RangeField
        label={t("Only within the range")}
        names={choices?.ranges}
        value={within}
        onChange={(name) => choose({ within: name })}
      />
      <RangeField
        label={t("Range that is a step")}
        names={choices?.ranges}
        value={step_name}
        onChange={(name) => choose({ step_name: name, steps: undefined })}
      />
    </div>
  );
  const stepsText = kept.length ? distinct([names[first], names[last]]).join(" – ") : steps;
  const chosen = [step_name, steps && t("Step {name}", { name: stepsText ?? "" }), within]
    .filter(Boolean)
    .join(" · ");
  return (
    <Space.Compact>
      <Popover
        content={fields}
        trigger="click"
        placement="bottomLeft"
        arrow={false}
        open={isOpen}
        onOpenChange={setOpen}
      >
        <Button
          className="part"
          type={chosen ? "primary" : "default"}
          title={
            isOther
              ? t("The steps or range of the experiment")
              : t("The steps or range that every view shows")
          }
          icon={<ColumnWidthOutlined aria-hidden />}
        >
          <span className="cell">{chosen || unchosen}</span>
        </Button>
      </Popover>
      {chosen !== "" && (
        <Button
          icon={<CloseOutlined />}
          aria-label={unchosen}
          title={unchosen}
          onClick={() => choose(WHOLE)}
        />
      )}
    </Space.Compact>
  );
}

interface RangeFieldProps {
  label: string;
  names: string[] | undefined;
  value: string | undefined;
  onChange: (name: string | undefined) => void;
}

/** One of the trace's ranges, or whatever glob is typed. */
function RangeField({ label, names = [], value, onChange }: RangeFieldProps) {
  const [typed, setTyped] = useState("");
  const options = distinct([...names, typed.trim()])
    .filter(Boolean)
    .map((name) => ({ value: name }));
  return (
    <div className="row">
      <span>{label}</span>
      <Select
        aria-label={label}
        allowClear
        showSearch={{ onSearch: setTyped }}
        placeholder={t("A name; * is a wildcard")}
        options={options}
        value={value}
        onChange={onChange}
        onSelect={releaseKeys}
      />
    </div>
  );
}
