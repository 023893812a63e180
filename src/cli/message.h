/* One line on standard error. The text may hold untrusted names. */
#pragma once

void message_error(const char *text);
void message_warning(const char *text);
