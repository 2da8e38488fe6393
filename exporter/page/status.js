// Draws status.json once a second. Jobs choose much of that text, so it only ever becomes text nodes.
"use strict";

const REFRESH_MS = 1000;
const TIMEOUT_MS = 5000;
const NOTHING = "–";

const TONES = {
	running: "good", up: "good", protected: "good",
	degraded: "warn", unprotected: "warn",
	borrowing: "bad", down: "bad", silent: "bad", stopped: "bad", killed: "bad", failed: "bad",
};

const MEANINGS = new Map(Object.entries({
	no_rail_answers: "No rail reaches the peer.",
	peer_not_accepting: "The peer is alive and has not called accept.",
	peer_not_connecting: "Nobody has connected to this listener.",
	peer_silent: "The peer answers on no rail.",
	peer_not_receiving: "The peer is alive and has posted no receive.",
	peer_not_sending: "The peer is alive and has posted no send.",
	caller_not_polling: "NCCL in this process has stopped polling.",
}));

function element(name, className, ...children) {
	const node = document.createElement(name);
	if (className)
		node.className = className;
	node.append(...children);
	return node;
}

const tag = (tone, text) => element("span", `tag ${tone ?? ""}`, text);
const faint = text => element("span", "faint", text);
const plural = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

function scaled(value, step, units) {
	let unit = 0;
	for (; value >= 999.5 && unit < units.length - 1; unit++)
		value /= step;
	return `${unit ? value.toPrecision(3) : Math.round(value)} ${units[unit]}`;
}

const bytes = count => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);

function bitRate(bytesPerSecond) {
	if (bytesPerSecond === null)
		return NOTHING;
	return scaled(bytesPerSecond * 8, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]);
}

function duration(seconds) {
	if (seconds < 60)
		return scaled(Math.max(seconds, 0) * 1e6, 1000, ["µs", "ms", "s"]);
	const minutes = Math.floor(seconds / 60);
	if (minutes < 60)
		return `${minutes} min ${Math.floor(seconds % 60)} s`;
	return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// A column is [heading, function from an item to a cell's content, class].
function table(className, columns, items) {
	const head = columns.map(([heading, , style]) => element("th", style, heading));
	const row = item => columns.map(([, content, style]) =>
		element("td", style, ...[content(item)].flat()));
	return element("div", `scroll ${className}`, element("table", "",
		element("thead", "", element("tr", "", ...head)),
		element("tbody", "", ...items.map(item => element("tr", "", ...row(item))))));
}

// One item for each entry of one list of each process, with the process beside it.
const across = (processes, list) => processes.flatMap(process =>
	process[list].map((entry, index) => ({ ...entry, process, first: index === 0 })));

const PROCESS_COLUMN = ["Process", item => item.first ? item.process.name : ""];
const RATE_COLUMNS = [
	["Sending", item => bitRate(item.sent_bytes_per_second), "number"],
	["Receiving", item => bitRate(item.received_bytes_per_second), "number"],
];

const jobName = job => job.job_id || "(no id)";
const railKey = rail => `${rail.device}/${rail.rail}`;
const railName = (rail, rails) => rails.some(other => other.device) ? railKey(rail) : rail.rail;
const countTags = counts => Object.entries(counts).filter(([, count]) => count)
	.map(([word, count]) => tag(TONES[word], `${count} ${word}`));

function explainWait(wait) {
	const failing = wait.paths.filter(path => path.result !== "ok" && path.result !== "none");
	const probes = failing.map(path => `${path.rail}: ${path.result}`).join(", ");
	const meaning = wait.failure ? `Failed: ${wait.failure}.` : MEANINGS.get(wait.reason) ?? "";
	return [meaning, " ", faint(probes)];
}

function stuckSection(jobs) {
	const waits = jobs.flatMap(job => across(job.processes, "stuck").map(wait => ({ ...wait, job })));
	if (!waits.length)
		return [];
	waits.sort((a, b) => b.seconds - a.seconds);
	return [element("section", "alarm", element("h2", "", "Stuck connections"), table("stuck", [
		["For", wait => duration(wait.seconds), "number"],
		["Job", wait => jobName(wait.job)],
		["Process", wait => wait.process.name],
		["Waits for", wait => wait.peer],
		["Communicator", wait => wait.comm],
		["Stage", wait => [wait.stage, " ", faint(`${wait.direction} ×${wait.connections}`)]],
		["Reason", wait => tag("bad", wait.reason)],
		["Meaning", explainWait, "wraps"],
	], waits))];
}

function processTable(processes, now) {
	return table("processes", [
		["Process", process => process.name],
		["State", process => tag(TONES[process.state], process.state)],
		["PID", process => process.pid, "number"],
		["Provider", process => process.provider || NOTHING],
		["Version", process => process.version],
		["Run time", process => duration((process.ended ?? now) - process.started), "number"],
		["Registered", process => bytes(process.registered_bytes), "number"],
		["Stuck", process => process.stuck_connections, "number"],
	], processes);
}

function pathCell(path) {
	if (!path)
		return faint(NOTHING);
	const rtt = path.rtt_seconds === null ? "" : duration(path.rtt_seconds);
	const slow = path.state === "degraded" ? bitRate(path.measured_bytes_per_second) : rtt;
	const answers = path.result === "ok" || path.result === "none";
	const detail = answers ? slow : path.result;
	// A path stays up while its peer answers on no other, since nothing then blames the path.
	const state = path.state === "up" && !answers ? "silent" : path.state;
	const cell = path.in_reserve ?
		tag(state === "up" ? "" : "warn", state === "up" ? "reserve" : `reserve · ${state}`) :
		tag(TONES[state], detail ? `${state} · ${detail}` : state);
	cell.title = `${path.rail} (${path.role}) → ${path.peer_rail} (${path.peer_role}): ` +
		`${path.state} for ${duration(path.seconds)}`;
	return cell;
}

// A row for each device that has a path to the peer, so that a NIC has one column for all its roles.
function gridRows(peer) {
	const cells = peer.paths.map((path, index) => ({ ...peer.process.rails[index], path }))
		.filter(cell => cell.path);
	return [...new Set(cells.map(cell => cell.device))].map((device, index) => ({
		...peer, device, first: peer.first && index === 0,
		cells: cells.filter(cell => cell.device === device),
	}));
}

function healthGrid(processes) {
	const names = [...new Set(across(processes, "rails").map(rail => rail.rail))];
	const rows = across(processes, "peers").flatMap(gridRows);
	const column = name => [name, row => pathCell(row.cells.find(cell => cell.rail === name)?.path)];
	const device = rows.some(row => row.device) ? [["Device", row => row.device]] : [];
	const grid = table("grid",
		[PROCESS_COLUMN, ["Peer", row => row.peer], ...device, ...names.map(column)], rows);
	if (processes.some(process => process.more_peers))
		grid.append(faint("Further peers are left out, healthy ones first."));
	return grid;
}

function deviceTable(processes) {
	return table("devices", [
		PROCESS_COLUMN,
		["Device", device => device.device],
		["Protection", ({ protection }) =>
			protection === "none" ? faint(NOTHING) : tag(TONES[protection], protection)],
		["Own rails", device => device.rails.join(", ")],
		["Standbys", device => device.standbys.join(", ") || faint(NOTHING)],
	], across(processes, "devices"));
}

const hasBadCondition = rail => rail.condition !== "none" && rail.condition !== "ready";

function whyDown(rail) {
	if (hasBadCondition(rail))
		return rail.condition;
	const other = rail.other_end;
	return other ? `its only link, to ${other.rail} of ${other.host}, does not work` : "none of its paths works";
}

function roleCell(rail) {
	if (!rail.down && !hasBadCondition(rail))
		return rail.role;
	return [rail.role, " ", tag(rail.down ? "bad" : "warn", hasBadCondition(rail) ? rail.condition : "down")];
}

function railTable(processes) {
	const rails = across(processes, "rails");
	const traffic = rail => rail.sent_bytes_per_second + rail.received_bytes_per_second;
	const busiest = Math.max(1, ...rails.map(traffic));
	const bar = rail => {
		const filled = element("div");
		filled.style.width = `${100 * traffic(rail) / busiest}%`;
		return element("div", "bar", filled);
	};
	return table("rails", [
		PROCESS_COLUMN,
		["Rail", rail => railName(rail, rails)],
		["Role", roleCell],
		["Paths", rail => countTags(rail.paths)],
		["Against the busiest", bar],
		...RATE_COLUMNS,
		["Measured rate", rail => bitRate(rail.measured_bytes_per_second), "number"],
		["Sent", rail => bytes(rail.sent_bytes), "number"],
		["Resent", rail => bytes(rail.resent_bytes), "number"],
		["Failovers", rail => rail.failovers, "number"],
	], rails);
}

function collectiveCell(collective) {
	if (!collective)
		return faint(NOTHING);
	const name = `${collective.operation} ${collective.sequence ?? ""}`.trim();
	return collective.stuck ? tag("bad", `${name}: stuck for ${duration(collective.seconds)}`) :
		[name, " ", faint(collective.progress)];
}

function commTable(processes) {
	return table("communicators", [
		PROCESS_COLUMN,
		["Communicator", comm => [comm.comm, " ", faint(comm.name)]],
		["Rank", comm => comm.rank === null ? NOTHING : `${comm.rank} of ${comm.size}`],
		["Connections", comm => comm.ended ? faint("ended") : countTags(comm.connections)],
		["Collective", comm => collectiveCell(comm.collective)],
		["Requests", comm => comm.requests_in_flight, "number"],
		...RATE_COLUMNS,
		["Sent", comm => bytes(comm.sent_bytes), "number"],
	], across(processes, "communicators"));
}

function providerErrors(process) {
	return process.provider_errors.map(error => element("p", "notice",
		`Rail ${error.rail} of ${process.name}: ${error.operation} failed: ${error.error_text} ` +
		`(error ${error.error}, vendor code ${error.vendor_code}) ${error.vendor_text}`));
}

function jobSection(job, now) {
	const { processes } = job;
	const part = (heading, list, draw) => processes.some(process => process[list].length) ?
		[element("h3", "", heading), draw(processes)] : [];
	const failures = processes.filter(process => process.init_failures).map(process =>
		element("p", "notice bad", `The plugin failed to start in ${process.name}, and NCCL ` +
			`may be using its own transports: ${process.init_error}`));
	const advice = Object.entries(job.advice).map(([result, text]) =>
		element("p", "notice warn", `Probes read ${result}: ${text}.`));
	const down = job.down_rails.map(rail =>
		element("p", "notice bad", `Rail ${rail.rail} of ${rail.host} is down: ${whyDown(rail)}.`));
	return element("section", "job",
		element("h2", "", `Job ${jobName(job)} `, faint(job.ended ? `${job.user}, ended` : job.user)),
		...failures,
		...down,
		...advice,
		processTable(processes, now),
		...part("Devices", "devices", deviceTable),
		...part("Path health, by peer and rail", "peers", healthGrid),
		...part("Throughput by rail", "rails", railTable),
		...part("Communicators", "communicators", commTable),
		...part("Provider errors", "provider_errors", all => element("div", "",
			...all.flatMap(providerErrors))));
}

function summary(status) {
	const processes = status.jobs.flatMap(job => job.processes);
	const problems = Object.entries(status.problems).map(([kind, count]) =>
		tag(kind === "degraded_paths" ? "warn" : "bad", `${kind.replace("_", " ")}: ${count}`));
	return [
		tag("", `${plural(status.jobs.length, "job")}, ${plural(processes.length, "process", "processes")}`),
		...(problems.length || !processes.length ? problems : [tag("good", "No problems")]),
	];
}

function notices(status) {
	const skipped = Object.entries(status.skipped_files).map(([why, count]) => `${count} ${why}`);
	return [
		status.error && ["bad", `Cannot read ${status.state_dir}: ${status.error}.`],
		skipped.length && ["warn", `Files skipped in ${status.state_dir}: ${skipped.join(", ")}.`],
		!status.error && !status.jobs.length && ["", `No process has a state file in ${status.state_dir}. ` +
			"Start a job with NCCL_NET_PLUGIN=railscope, or give the exporter the job's --state-dir."],
	].filter(Boolean).map(([tone, text]) => element("p", `notice ${tone}`, text));
}

// Changes only what differs, so that selections, tooltips and scroll positions outlive a refresh.
function patch(parent, wanted) {
	const same = (a, b) => a.cloneNode().isEqualNode(b.cloneNode());
	wanted.forEach((node, index) => {
		const old = parent.childNodes[index];
		if (!old)
			parent.append(node);
		else if (same(old, node))
			patch(old, [...node.childNodes]);
		else
			old.replaceWith(node);
	});
	while (parent.childNodes.length > wanted.length)
		parent.lastChild.remove();
}

function draw(status) {
	document.title = `Railscope on ${status.host}`;
	document.getElementById("host").textContent = status.host;
	document.getElementById("updated").textContent = new Date(status.time * 1000).toLocaleTimeString();
	patch(document.getElementById("summary"), summary(status));
	patch(document.querySelector("main"), [
		...notices(status),
		...stuckSection(status.jobs),
		...status.jobs.map(job => jobSection(job, status.time)),
	]);
}

function showTrouble(trouble) {
	const offline = document.getElementById("offline");
	offline.hidden = !trouble;
	offline.textContent = trouble ? `No news from the exporter (${trouble}); this is out of date.` : "";
	document.body.classList.toggle("stale", Boolean(trouble));
}

async function refresh() {
	try {
		const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
		if (!response.ok)
			throw new Error(`HTTP ${response.status}`);
		draw(await response.json());
		showTrouble(null);
	} catch (error) {
		showTrouble(error.message);
	}
	setTimeout(refresh, REFRESH_MS);
}

refresh();
