/* Dead NICs, and the devices that borrow or are unprotected, in sentences and as JSON. */
#include "tools/trace/words.h"
#include "tools/why/explain.h"
#include "tools/why/nic_report.h"

enum { FAULTS_TOLD = 4 };

static struct text nic_text(const struct suspect_nic *nic)
{
	return text_format("%s of %s", text_safe(nic->rail, SIZE_MAX).s,
			   text_safe(nic->host, SIZE_MAX).s);
}

static const char *grounds(const struct rail_fault *fault)
{
	const struct suspect_nic *nic = fault->nic;

	if (nic->condition == CONDITION_LINK_DOWN)
		return "its link is down, or the NIC is absent. Check the cable and the switch "
		       "port";
	if (nic->condition == CONDITION_CANNOT_OPEN)
		return "the plugin cannot open it. NCCL's log on that host says why";
	if (!nic->seen)
		return "paths to it fail at the far end. Add that host's evidence to be sure";
	if (fault->confidence != CONFIDENCE_HIGH)
		return "none of its paths works, but nothing clears the NIC at their other end";
	return "paths fail that have this NIC in common. Check it, its cable and its switch port";
}

static struct text fault_text(const struct rail_fault *fault)
{
	if (fault->other_end)
		return text_format("The link between %s and %s is down. Nothing shows at which end "
				   "the fault lies.",
				   nic_text(fault->nic).s, nic_text(fault->other_end).s);
	return text_format("Rail %s %s down: %s.", nic_text(fault->nic).s,
			   fault->confidence == CONFIDENCE_HIGH ? "is" : "is probably",
			   grounds(fault));
}

static struct nic_key key_of(const struct suspect_nic *nic)
{
	return nic ? (struct nic_key){nic->host, nic->rail} : (struct nic_key){0};
}

static struct nic_pair nics_of(const struct rail_fault *fault)
{
	return (struct nic_pair){key_of(fault->nic), key_of(fault->other_end)};
}

static bool has_device(const struct process *process, enum protection protection)
{
	array_for_each (struct seen_device, device, process->rails.devices)
		if (device->protection == protection)
			return true;
	return false;
}

static void tell_devices(const struct evidence *evidence, enum protection protection,
			 const char *label, GPtrArray *lines)
{
	GPtrArray *group = g_ptr_array_new();
	struct process *process;

	list_for_each (process, evidence->processes)
		if (has_device(process, protection))
			g_ptr_array_add(group, process);
	if (group->len)
		add_line(lines, "%s: %s.", label, group_full_name(group).s);
	g_ptr_array_unref(group);
}

GPtrArray *list_rail_trouble(const struct diagnosis *diagnosis)
{
	const GPtrArray *faults = diagnosis->rail_faults.all;
	GPtrArray *lines = new_lines();

	for (unsigned i = 0; i < faults->len && i < FAULTS_TOLD; i++) {
		const struct rail_fault *fault = faults->pdata[i];

		add_line(lines, "%s", fault_text(fault).s);
		nic_report_add(lines, diagnosis->evidence, nics_of(fault));
	}
	if (faults->len > FAULTS_TOLD)
		add_line(lines, "And %s, which --json lists.",
			 count_text(faults->len - FAULTS_TOLD, "more fault").s);
	tell_devices(diagnosis->evidence, PROTECTION_BORROWING,
		     "Borrowing, with a device whose data is on standby rails", lines);
	tell_devices(diagnosis->evidence, PROTECTION_UNPROTECTED,
		     "Unprotected, with a device that one dead NIC would cut off", lines);
	return lines;
}

static json_t *nic_json(const struct suspect_nic *nic)
{
	if (!nic)
		return json_null();
	return json_pack("{s:s, s:s, s:s}", "host", text_safe(nic->host, SIZE_MAX).s, "rail",
			 text_safe(nic->rail, SIZE_MAX).s, "condition",
			 rail_condition_name(nic->condition));
}

json_t *down_rails_json(const struct diagnosis *diagnosis)
{
	json_t *array = json_array();
	struct rail_fault *fault;

	list_for_each (fault, diagnosis->rail_faults.all) {
		json_t *object = nic_json(fault->nic);

		json_object_update_new(object, json_pack("{s:o, s:s, s:s}", "other_end",
							 nic_json(fault->other_end), "confidence",
							 confidence_name(fault->confidence),
							 "summary", fault_text(fault).s));
		json_object_set_new(object, "nic_counters",
				    nic_report_json(diagnosis->evidence, nics_of(fault)));
		json_array_append_new(array, object);
	}
	return array;
}

json_t *devices_json(const struct evidence *evidence)
{
	json_t *array = json_array();
	struct process *process;

	list_for_each (process, evidence->processes)
		array_for_each (struct seen_device, device, process->rails.devices)
			json_array_append_new(array,
					      json_pack("{s:o, s:i, s:s, s:s}", "at",
							identity_json(&process->id), "device",
							(int)device->device, "rail",
							TEXT_FIELD(device->rail).s, "protection",
							protection_name(device->protection)));
	return array;
}
