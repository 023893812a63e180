# Read after the Makefile.
$(BUILD)/tests/real/programs/list_tasks: %: %.o $(BUILD)/liblockprof.a
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=peek_parts $^ $(LIBRARIES) -o $@
