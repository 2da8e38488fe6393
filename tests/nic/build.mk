# The stand-in NIC: one library in the place of libibverbs and libefa. See tests/production/README.md.
STANDIN_NIC := $(BUILD)/tests/nic/libibverbs.so.1
STANDIN_NIC_OBJECTS := $(call objects,$(wildcard tests/nic/*.c tests/nic/mlx5/*.c))

$(STANDIN_NIC_OBJECTS): WARNINGS += -Wno-missing-prototypes
$(STANDIN_NIC_OBJECTS): COMPILE += -fvisibility=default

# NCCL tries libibverbs.so first.
$(STANDIN_NIC): $(STANDIN_NIC_OBJECTS) tests/nic/exports.map
	$(call say,LINK)
	$(Q)$(LINK) -shared -o $@ $(STANDIN_NIC_OBJECTS) -Wl,-soname,$(@F) -Wl,-z,nodelete \
		-Wl,--version-script=tests/nic/exports.map -ldl
	@ln -sf $(@F) $(@D)/libibverbs.so && ln -sf $(@F) $(@D)/libefa.so.1
