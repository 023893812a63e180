/*
 * .NET, which is known only by the names of its threads. Its waits are judged by their behaviour.
 */
#include "runtimes/runtime.h"

const struct runtime runtime_dotnet = {
	.hidden = { ".NET?*",
		    "the functions of .NET, and the waits of its async tasks. dotnet-stack "
		    "shows who waits." },
};
