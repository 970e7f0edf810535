/**
 * Why the server refuses a request or cannot reach a file, in its own words and in Simplified Chinese.
 * The first that fits counts, and a `{cause}` is translated in turn.
 */
export const zhErrors = {
  // Parameters
  "in {name}, {cause}": "{name}：{cause}",
  "none of the trace's {count} steps is among those chosen": "跟踪文件共有 {count} 步，都不在所选范围内",
  "no range in the chosen steps matches {glob}": "所选的步中没有与 {glob} 匹配的区间",
  "no range matches {glob}; the trace has no named range": "没有与 {glob} 匹配的区间；此跟踪文件没有命名区间",
  "no range matches {glob}; the trace has {names}": "没有与 {glob} 匹配的区间；现有的区间为 {names}",
  "no kernel, operator or range matches {glob}": "没有与 {glob} 匹配的内核、算子或区间",
  "the factor of {glob} is {factor}; expected a number from 0 up":
    "{glob} 的系数为 {factor}，应为不小于 0 的数",
  "the trace has no rank {name}": "跟踪文件中没有 Rank {name}",
  "the trace has no memory events for {device}; it has none": "跟踪文件中没有 {device} 或其他设备的内存事件",
  "the trace has no memory events for {device}; it has {names}":
    "跟踪文件中没有 {device} 的内存事件；现有的设备为 {names}",
  "the trace has no memory events with addresses, so what is alive is not known":
    "跟踪文件中没有带地址的内存事件，因此无法得知哪些内存仍被占用",
  "the snapshot has no {device}, only {names}": "快照中没有 {device}，只有 {names}",
  "the diff has no stage at {path}": "对比中不存在位置为 {path} 的阶段",
  "there is no event {index}; the trace has {count}": "事件 {index} 不存在；跟踪文件共有 {count} 个事件",
  "there is no shader {index}; the trace has {count}": "着色器 {index} 不存在；跟踪文件共有 {count} 个着色器",
  "there is no lane {index}; the timeline has {count}": "轨道 {index} 不存在；时间线共有 {count} 条轨道",
  "there is no row {index}; the table {table} has {count}": "第 {index} 行不存在；表 {table} 共有 {count} 行",
  "bad parameters: {rule} - at `$.{name}`": "参数 {name} 的值无效（{rule}）",
  "bad parameters: {rule}": "参数无效（{rule}）",

  // Files and stores
  "there is no trace of run {run} that is a snapshot named {name}": "运行 {run} 中找不到快照 {name}",
  "there is no trace of run {run}, worker {worker}, span {span}":
    "找不到运行 {run}、工作进程 {worker}、周期 {span} 的跟踪文件",
  "there is no trace of run {run}, worker {worker}, file {file}":
    "找不到运行 {run}、工作进程 {worker} 的文件 {file}",
  "there is no trace of run {run}, span {span}": "找不到运行 {run}、周期 {span} 的跟踪文件",
  "there is no run or trace {name}": "找不到运行或跟踪文件 {name}",
  "cannot open {file}: {cause}": "无法打开 {file}：{cause}",
  "cannot read {file}: {cause}": "无法读取 {file}：{cause}",
  "cannot write {file}: {cause}": "无法写入 {file}：{cause}",
  "cannot download {file}: {cause}": "无法下载 {file}：{cause}",
  "reading {url} needs the {extra} extra: {command}": "读取 {url} 需要可选依赖 {extra}：{command}",
  "expected a path, or a URL with {schemes} or {last}": "应为路径，或以 {schemes} 或 {last} 开头的 URL",
  "there is no such file or folder": "文件或文件夹不存在",
  "No such file or directory": "文件或文件夹不存在",
  "The system cannot find the {what} specified": "文件或文件夹不存在",
  "Permission denied": "没有权限",
  "Access is denied": "没有权限",
  "Not a directory": "不是文件夹",
  "Input/output error": "读写出错",
  "No space left on device": "磁盘空间不足",
  "it is not a file": "不是文件",
  "it is not a pickle, as torch.cuda.memory._dump_snapshot writes":
    "不是 torch.cuda.memory._dump_snapshot 写出的 pickle 文件",
  "a newer tinyinfer recorded it, in format {version}; upgrade to read it":
    "此文件由较新的 tinyinfer 以格式 {version} 录制；请升级后再读取",

  // The server
  "{variable} is {text}; expected a number of bytes, or a size such as 500M or 20G":
    "{variable} 的值为 {text}，应为字节数，或 500M、20G 这样的大小",
  "the load was abandoned; ask again": "加载已中止，请重试",
  "the trace could not be loaded: {error}": "无法加载跟踪文件：{error}",
  "a fault in tinyinfer: {error}. The server's log says where": "tinyinfer 内部出错：{error}。详见服务器日志",
};
