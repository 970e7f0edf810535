import type { CustomSeriesRenderItem } from "echarts";

import { colorOfName, FONT, useColors } from "../colors";
import { inUnit, maxOf, tick, UNIT_LABEL } from "../format";
import { useUnit } from "../state/preferences";
import { Chart } from "./Chart";
import { type Tip, tooltip } from "./tooltip";

export interface Box extends Tip {
  depth: number;
  startUs: number;
  widthUs: number;
}

interface Props {
  label: string;
  boxes: Box[];
  zoomable?: boolean;
  onClick: (box: number) => void;
}

const ROW = 22;
const AXIS = 24;
const SLIDER = 26;

/** Boxes below the boxes that hold them: a flame graph, or stages over time. */
export function Icicle({ label, boxes, zoomable = false, onClick }: Props) {
  const unit = useUnit();
  const colors = useColors();
  const rows = 1 + maxOf(boxes.map(({ depth }) => depth));
  const bottom = zoomable ? SLIDER : 0;

  const renderItem: CustomSeriesRenderItem = ({ dataIndex }, api) => {
    const { title = "", depth = 0 } = boxes[dataIndex] ?? {};
    const [left = 0, right = 0] = [0, 1].map((side) => api.coord([api.value(side), 0])[0]);
    const x = Math.max(0, left);
    const width = Math.max(0.5, Math.min(right, api.getWidth()) - x - 1);
    const text = {
      text: title,
      width: width - 8,
      overflow: "truncate",
      ellipsis: "…",
      fill: colors.text,
      fontFamily: FONT,
    } as const;
    return {
      type: "rect",
      shape: { x, y: AXIS + ROW * depth, width, height: ROW - 1, r: 2 },
      style: { fill: colorOfName(title, colors) },
      emphasis: { style: { fill: colorOfName(title, colors), opacity: 0.8 } },
      textConfig: { position: "insideLeft", distance: 4 },
      textContent: { type: "text", style: width > 30 ? text : {} },
    };
  };

  return (
    <Chart
      label={label}
      height={AXIS + ROW * rows + bottom}
      onClick={onClick}
      option={{
        grid: { left: 0, right: 0, top: AXIS, bottom, outerBoundsMode: "none" },
        tooltip: tooltip("item", (index) => boxes[index]),
        xAxis: {
          position: "top",
          min: "dataMin",
          max: "dataMax",
          axisLine: { show: false },
          axisLabel: {
            formatter: (value: number) => `${tick(value)} ${UNIT_LABEL[unit]}`,
            showMinLabel: false,
            showMaxLabel: false,
          },
        },
        yAxis: { show: false, min: 0, max: 1 },
        dataZoom: zoomable
          ? { type: "slider", filterMode: "weakFilter", left: 4, right: 8, bottom: 4, height: 14 }
          : [],
        series: {
          type: "custom",
          renderItem,
          progressive: 0,
          encode: { x: [0, 1], y: 2 },
          data: boxes.map(({ startUs, widthUs }) => [
            inUnit(startUs, unit),
            inUnit(startUs + widthUs, unit),
            0,
          ]),
        },
      }}
    />
  );
}
