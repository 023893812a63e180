// Locks in C++ objects, taken by a lambda inside a template.
#include <array>
#include <mutex>
#include <shared_mutex>

#include "scene.h"

namespace ns
{
struct Base {
	long id;
	std::mutex guard;
};

struct Tag {
};

struct Table : Tag, Base {
	std::array<std::shared_mutex, 4> stripes;
};

struct Registry {
	static std::mutex mutex;

	template <typename Visitor> static APART void visit(Visitor visitor, int times)
	{
		while (times--)
			visitor();
	}

	static APART std::mutex &instance()
	{
		static std::mutex only;
		return only;
	}
};

std::mutex Registry::mutex;
Table table;
} // namespace ns

static APART void *reader(void *nothing)
{
	ENTER();
	ns::Registry::visit([] { std::lock_guard<std::mutex> hold(ns::Registry::mutex); }, 2);
	STAY();
	return nothing;
}

int main()
{
	ns::Registry::mutex.lock();
	start(reader);
	TELL_ADDRESS(ns::Registry::mutex);
	TELL_ADDRESS(ns::table.guard);
	TELL_ADDRESS(ns::table.stripes[2]);
	tell("ns::Registry::instance::only", (unsigned long)&ns::Registry::instance());
	ready();
	return pause();
}
