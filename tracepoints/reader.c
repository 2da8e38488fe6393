/* The graph is: source.ctf.fs, with a port for each stream -> filter.utils.muxer -> our sink. */
#include "tracepoints/reader.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "nanoseconds.h"
#include "tracepoints/decode.h"

enum { EVENTS_PER_PROGRESS = 4096, METADATA_MAGIC = 0x75d11d57 };

struct reading {
	const struct trace_visitor *visitor;
	struct trace_summary *summary;
	struct decoder *decoder;
	uint64_t seen;
};

static int64_t note_time(struct trace_summary *summary, const bt_clock_snapshot *clock)
{
	int64_t time = 0;

	if (bt_clock_snapshot_get_ns_from_origin(clock, &time))
		bt_current_thread_clear_error();
	time = bounded_time(time);
	if (!summary->begin)
		summary->begin = time;
	summary->end = MAX(summary->end, time);
	return time;
}

static void take_event(struct reading *reading, const bt_message *message)
{
	const struct trace_visitor *visitor = reading->visitor;
	struct trace_record record;

	if (bt_message_event_borrow_stream_class_default_clock_class_const(message) &&
	    decode(reading->decoder, bt_message_event_borrow_event_const(message), &record)) {
		record.time =
			note_time(reading->summary,
				  bt_message_event_borrow_default_clock_snapshot_const(message));
		reading->summary->events++;
		visitor->record(visitor->context, &record);
	} else {
		reading->summary->foreign_events++;
	}
	if (++reading->seen % EVENTS_PER_PROGRESS == 0 && visitor->progress)
		visitor->progress(visitor->context, reading->summary);
}

static const bt_stream_class *class_of(const bt_packet *packet)
{
	return bt_stream_borrow_class_const(bt_packet_borrow_stream_const(packet));
}

static void take_packet_beginning(struct trace_summary *summary, const bt_message *message)
{
	if (bt_stream_class_packets_have_beginning_default_clock_snapshot(
		    class_of(bt_message_packet_beginning_borrow_packet_const(message))))
		note_time(summary,
			  bt_message_packet_beginning_borrow_default_clock_snapshot_const(message));
}

static void take_packet_end(struct trace_summary *summary, const bt_message *message)
{
	if (bt_stream_class_packets_have_end_default_clock_snapshot(
		    class_of(bt_message_packet_end_borrow_packet_const(message))))
		note_time(summary,
			  bt_message_packet_end_borrow_default_clock_snapshot_const(message));
}

static void take_loss(struct trace_summary *summary, const bt_message *message)
{
	const bt_stream *stream;
	uint64_t count = 0;

	if (bt_message_get_type(message) == BT_MESSAGE_TYPE_DISCARDED_EVENTS) {
		stream = bt_message_discarded_events_borrow_stream_const(message);
		summary->lost_events +=
			bt_message_discarded_events_get_count(message, &count) ? count : 1;
	} else {
		stream = bt_message_discarded_packets_borrow_stream_const(message);
		summary->lost_packets +=
			bt_message_discarded_packets_get_count(message, &count) ? count : 1;
	}
	summary->lost_control_events |=
		carries_control_events(bt_stream_borrow_class_const(stream));
}

static void take_message(struct reading *reading, const bt_message *message)
{
	switch (bt_message_get_type(message)) {
	case BT_MESSAGE_TYPE_EVENT:
		take_event(reading, message);
		break;
	case BT_MESSAGE_TYPE_PACKET_BEGINNING:
		take_packet_beginning(reading->summary, message);
		break;
	case BT_MESSAGE_TYPE_PACKET_END:
		take_packet_end(reading->summary, message);
		break;
	case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
	case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
		take_loss(reading->summary, message);
		break;
	default:
		break;
	}
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *reading)
{
	bt_message_array_const messages;
	uint64_t count;

	switch (bt_message_iterator_next(iterator, &messages, &count)) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		break;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
	default:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
	}
	for (uint64_t i = 0; i < count; i++) {
		take_message(reading, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

/* Finding a plugin loads every one that is installed, so these two are kept. */
static const bt_component_class_source *ctf_class;
static const bt_component_class_filter *muxer_class;

static const bt_plugin *find_plugin(const char *name)
{
	const bt_plugin *plugin = NULL;

	bt_plugin_find(name, BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin);
	return plugin;
}

static bool find_classes(void)
{
	static const bt_plugin *ctf;
	static const bt_plugin *utils;

	bt_logging_set_global_level(BT_LOGGING_LEVEL_NONE);
	if (!ctf && (ctf = find_plugin("ctf")) != NULL)
		ctf_class = bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs");
	if (!utils && (utils = find_plugin("utils")) != NULL)
		muxer_class = bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer");
	return ctf_class && muxer_class;
}

static const bt_component_source *add_source(bt_graph *graph, const char *directory)
{
	const bt_component_source *source = NULL;
	bt_value *parameters = bt_value_map_create();
	bt_value *inputs;

	if (parameters && !bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
	    !bt_value_array_append_string_element(inputs, directory))
		bt_graph_add_source_component(graph, ctf_class, "trace", parameters,
					      BT_LOGGING_LEVEL_NONE, &source);
	bt_value_put_ref(parameters);
	return source;
}

static bool build(bt_graph *graph, const char *directory, struct reading *reading)
{
	const bt_component_source *source = add_source(graph, directory);
	const bt_component_filter *muxer;
	const bt_component_sink *sink;

	if (!source ||
	    bt_graph_add_filter_component(graph, muxer_class, "muxer", NULL, BT_LOGGING_LEVEL_NONE,
					  &muxer) ||
	    bt_graph_add_simple_sink_component(graph, "railscope", NULL, consume, NULL, reading,
					       &sink))
		return false;

	/* The muxer grows a new port whenever its last one is taken. */
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++)
		if (bt_graph_connect_ports(
			    graph, bt_component_source_borrow_output_port_by_index_const(source, i),
			    bt_component_filter_borrow_input_port_by_index_const(muxer, i), NULL))
			return false;
	return !bt_graph_connect_ports(
		graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
		bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL);
}

/* The first cause is the deepest, and the only one that is about the trace. */
static void take_error(struct trace_summary *summary)
{
	const bt_error *error = bt_current_thread_take_error();

	if (!error)
		return;
	if (bt_error_get_cause_count(error))
		snprintf(summary->error, sizeof(summary->error), "%s",
			 bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0)));
	bt_error_release(error);
}

/* The head of a packet of CTF 1.8's metadata. */
struct metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_bits;
	uint32_t packet_bits;
};

/* libbabeltrace2 2.0 never returns from a packet of metadata whose content passes the file's end.
 */
static bool metadata_is_cut_off(const char *directory)
{
	char *path = g_build_filename(directory, "metadata", NULL);
	struct metadata_packet packet;
	bool is_cut_off = false;
	char *text = NULL;
	size_t size = 0;

	g_file_get_contents(path, &text, &size, NULL);
	for (size_t at = 0; !is_cut_off && at + sizeof(packet) <= size;
	     at += packet.packet_bits / 8) {
		memcpy(&packet, text + at, sizeof(packet));
		if (at == 0 && packet.magic != METADATA_MAGIC)
			break;
		is_cut_off = packet.content_bits / 8 > size - at ||
			     packet.packet_bits / 8 < sizeof(packet);
	}
	g_free(text);
	g_free(path);
	return is_cut_off;
}

enum trace_outcome trace_read(const char *directory, const struct trace_visitor *visitor,
			      struct trace_summary *summary)
{
	*summary = (struct trace_summary){0};
	if (!find_classes()) {
		take_error(summary);
		return TRACE_NO_PLUGINS;
	}
	if (metadata_is_cut_off(directory)) {
		g_strlcpy(summary->error, "its metadata ends within a packet",
			  sizeof(summary->error));
		return TRACE_DAMAGED;
	}

	struct reading reading = {.visitor = visitor, .summary = summary, .decoder = decoder_new()};
	bt_graph *graph = bt_graph_create(0);
	bool whole = graph && build(graph, directory, &reading) &&
		     bt_graph_run(graph) == BT_GRAPH_RUN_STATUS_OK;

	take_error(summary);
	bt_graph_put_ref(graph);
	decoder_free(reading.decoder);
	return whole ? TRACE_READ : TRACE_DAMAGED;
}
