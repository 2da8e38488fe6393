PLUGIN := $(BUILD)/lib/libnccl-net-railscope.so
PLUGIN_SOURCES := $(filter-out plugin/alias/% plugin/profiler/%,$(wildcard plugin/*/*.c plugin/*/*/*.c))
PLUGIN_OBJECTS := $(call objects,$(PLUGIN_SOURCES))
PLUGIN_LIBS = $(call libraries,libfabric libmnl hwloc) -ldl

# The library is optimised as a whole where the toolchain can, which saves 1% of a hop over TCP;
# LTO= turns that off. It has objects of its own, because the tests replace functions at link time.
ifeq ($(origin LTO)$(SANITIZE),undefined)
LTO := $(shell echo 'int main(void) {}' | $(CC) -flto=auto -x c -o /dev/null - 2>/dev/null && \
	echo -flto=auto -fno-plt)
endif
LIBRARY_OBJECTS := $(call objects,$(addprefix $(if $(LTO),whole/),$(PLUGIN_SOURCES)))

$(BUILD)/obj/whole/%.o: %.c | $(BUILD)/packages-found
	$(call say,CC)
	$(Q)$(COMPILE) $(LTO) -c -o $@ $<

# What `railscope info` needs to see the host as the plugin does.
CATALOG_OBJECTS := $(call objects,plugin/util/log.c plugin/util/parse.c plugin/util/settings.c \
	$(addprefix plugin/util/,environment.c name_filter.c sysfs.c) plugin/gpu/cuda.c \
	$(addprefix plugin/transport/,address.c fallback.c ib_settings.c nic.c ports.c providers.c) \
	$(addprefix plugin/transport/ofi/,abilities.c efa.c nic.c provider.c startup.c) \
	$(addprefix plugin/topology/,ranking.c route.c subnet.c) plugin/transport/ofi/interfaces.c \
	$(wildcard plugin/transport/ip/*.c) \
	$(addprefix plugin/transport/verbs/,absence.c address.c discovery.c events.c gid.c gpu.c) \
	$(addprefix plugin/transport/verbs/,library.c port.c query.c) \
	$(addprefix plugin/topology/,catalog.c device.c grouping.c nccl_settings.c) \
	$(addprefix plugin/topology/,down.c standby.c topology.c))

# The reader of NICs' counters, which the exporter and the command have too.
NIC_OBJECTS := $(call objects,$(wildcard plugin/nics/*.c) plugin/util/log.c plugin/util/signals.c)
TOOL_OBJECTS += $(NIC_OBJECTS)

# CUDA's headers are not needed, but where they are present the build checks itself against them.
CUDA_HOME ?= /usr/local/cuda
%/plugin/gpu/cuda.o: CPPFLAGS += $(addprefix -isystem ,$(wildcard $(CUDA_HOME)/include))

# Of rdma-core, only the headers: its library is found at run time.
PACKAGES += libfabric libmnl hwloc libibverbs
PRODUCTS += $(PLUGIN)

# NCCL closes the library after its last communicator, but the timer may still have messages to
# deliver, and the state file must stay the same one. So it is never unloaded.
# plugin/util/signals.c says why it is initialised first.
# -Bsymbolic makes its references to its tables mean its own, whatever other plugin is loaded.
define link_plugin
	$(call say,LINK)
	$(Q)$(LINK) $(LTO) -shared -o $@ $(filter %.o,$^) -Wl,-z,nodelete,-z,initfirst,-Bsymbolic \
		-Wl,--version-script=plugin/nccl/exports.map $(PLUGIN_LIBS)
endef

$(PLUGIN): $(LIBRARY_OBJECTS) plugin/nccl/exports.map
	$(link_plugin)

# The profiler by itself, for jobs on other transports. It needs nothing but the C library.
PROFILER := $(BUILD)/lib/libnccl-profiler-railscope.so
PROFILER_OBJECTS := $(call objects,$(wildcard plugin/profiler/*.c) plugin/nccl/profiler.c \
	plugin/runtime/timer.c \
	$(addprefix plugin/telemetry/,cleanup.c collectives.c series.c state.c survey.c tracker.c truncation.c) \
	$(addprefix plugin/util/,clock.c log.c parse.c random.c settings.c signals.c))
PRODUCTS += $(PROFILER)

$(PROFILER): $(if $(LTO),$(PROFILER_OBJECTS:$(BUILD)/obj/%=$(BUILD)/obj/whole/%),$(PROFILER_OBJECTS))
	$(call say,LINK)
	$(Q)$(LINK) $(LTO) -shared -o $@ $^ -Wl,-z,nodelete,-Bsymbolic \
		-Wl,--version-script=plugin/nccl/exports.map -ldl

# plugin/nccl/alias.h says what this is for. Under this name, neither ldconfig nor the loader's
# search finds it, even if its directory is on their paths.
ALIAS := $(BUILD)/lib/railscope/nccl-net-alias.so
PRODUCTS += $(ALIAS)

$(ALIAS): $(call objects,plugin/alias/tables.c)
	$(call say,LINK)
	$(Q)$(LINK) -shared -Wl,-soname,libnccl-net.so -o $@ $^

$(PLUGIN): | $(ALIAS)
