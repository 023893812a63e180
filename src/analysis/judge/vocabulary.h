/* The names that clues.c knows, as lists of the patterns of base/patterns.h. */
#pragma once

/*
 * ---- Functions of libraries ----
 * A Python function has its file's name before it, and its class only from 3.11 on.
 */

/*
 * Each takes jobs and runs them. A sleep is between jobs if no frame of the program's is under it.
 */
#define DISPATCHERS                                                                                      \
	"java.util.concurrent.ThreadPoolExecutor.runWorker java.util.concurrent.ForkJoinPool.runWorker " \
	"java.util.TimerThread.mainLoop thread.py:_worker pool.py:worker process.py:_process_worker "    \
	"threading.py:Timer.run"
/* These are only ever between jobs, whoever's frames are under them. */
#define JOB_TAKERS                                                                                     \
	"*Executor.getTask *Executor.takeTask *ForkJoinPool.awaitWork *QueuedThreadPool*.idleJobPoll " \
	"*ReservedThread.reservedWait *ReservedThread.waitForTask *ReferenceQueue.remove* "            \
	"rayon_core::sleep::* gomp_team_barrier_wait* gomp_barrier_wait* __kmp_fork_barrier "          \
	"IOThreadMain [I/O?thread] blas_thread_server background_thread_entry g_thread_pool_thread_proxy_wait*"
#define JOB_RUNNERS                                                                                 \
	"*Servlet.service *.doFilter *.<clinit> app.py:*wsgi_app app.py:*dispatch_request "         \
	"base.py:*_get_response sync.py:*handle_request gthread.py:*handle_request "                \
	"handlers.py:BaseHandler.run task.py:WSGITask.execute *.py:*do_GET *.py:*do_POST "          \
	"trace.py:*__protected_call__ _server.py:_call_behavior uwsgi_request_wsgi ap_run_handler " \
	"net/http.*.ServeHTTP *grpc.(?Server).processUnaryRPC web_protocol.py:*_handle_request "    \
	"*_impl.py:*run_asgi web.py:*_execute"
#define CALLBACK_RUNNERS                                                                           \
	"events.py:Handle._run events.py:_run *.fireChannelRead node::InternalMakeCallback "       \
	"uv__run_timers node::Environment::RunTimers"
#define TASK_SCHEDULERS                                                                            \
	"base_events.py:*_run_once runtime.findRunnable runtime.findrunnable runtime.sysmon "      \
	"node::SpinEventLoop* tokio::runtime::scheduler::*park*"

#define LIBRARY_TAKES                                                                              \
	"queue.py:*get queues.py:*get java.*Queue.take java.*Queue.poll java.*Deque.take* "        \
	"java.*Deque.poll* std::sync::mp*::recv*"
#define LIBRARY_PUTS                                                                               \
	"queue.py:*put queues.py:*put java.*Queue.put java.*Queue.offer java.*Queue.transfer "     \
	"java.*Deque.put* java.*Deque.offer* java.io.PipedInputStream.awaitSpace std::sync::mp*::send*"
#define LIBRARY_PERMITS                                                                            \
	"threading.py:*acquire synchronize.py:*__enter__ java.*.Semaphore.*cquire* sem_wait* "     \
	"new_sem_wait* sem_timedwait* sem_clockwait*"
#define LIBRARY_FUTURES                                                                                \
	"_base.py:*result _base.py:wait _base.py:as_completed _base.py:*result_iterator pool.py:*get " \
	"pool.py:*next java.*Future*.get java.*Future.join java.*ForkJoinTask.join "                   \
	"java.*ForkJoinTask.get java.*ForkJoinTask.invoke java.*.invokeAll std::*future*::get "        \
	"std::*future*::wait* std::__atomic_futex_unsigned* "                                          \
	"net/http.(?Transport).getConn net/http.(?persistConn).roundTrip net/http.(?http2ClientConn).?oundTrip"
#define LIBRARY_BORROWS "database/sql.(?DB).conn"
#define LIBRARY_SIGNALS "threading.py:Event.wait java.*.CountDownLatch.await"
#define LIBRARY_BARRIERS                                                                              \
	"threading.py:Barrier.wait java.*.CyclicBarrier.await java.*.Phaser.* pthread_barrier_wait* " \
	"std::sync::barrier::*"
#define LIBRARY_JOINS                                                                              \
	"threading.py:*join threading.py:_shutdown queue.py:*join java.lang.Thread.join "          \
	"java.*.awaitTermination pthread_*join* std::thread::join std::thread::*::join "           \
	"std::thread::scope*::scope"
#define LIBRARY_SLEEPS "java.lang.Thread.sleep* JVM_Sleep* std::thread::sleep"
#define LIBRARY_INITIALISES "InstanceKlass::initialize_impl InstanceKlass::link_class_impl"
#define LIBRARY_COLLECTS                                                                           \
	"*::mem_allocate* *::attempt_allocation_slow VM_GC_*Operation::doit_prologue "             \
	"VM_*::doit_prologue GCLocker::stall* ZPageAllocator::alloc_page_stall "                   \
	"SafepointSynchronize::block SafepointMechanism::process*"

/* ---- Whose code it is ---- */

#define STANDARD_MODULES                                                                           \
	"libc.so* libc-*.so libpthread* ld-*.so* libstdc++* libc++* libstd-* libgcc_s* libjvm.so " \
	"libjli.so libjava.so libnio.so libnet.so java python python2* python3* libpython* "       \
	"*.cpython-3*.so node libnode* libuv.so* [vdso]"
#define STANDARD_FUNCTIONS                                                                                          \
	"java.* javax.* jdk.* sun.* com.sun.net.httpserver.* *$$Lambda* runtime.* std::* core::* alloc::* <std::* " \
	"<core::* <alloc::* <&* __gthread* gthread_* gnu_cxx::* rust_* start Interpreter StubRoutines* call_stub"
#define GO_MODULE_FILES "*@v* */vendor/* /usr/share/gocode/*"
/* A thread's own function is often inlined into these. */
#define THREAD_STARTERS "*rust_begin_short_backtrace std::thread::*State_impl::*M_run"
#define STANDARD_PYTHON_FILES "*/lib/python3*/* */lib64/python3*/* <frozen*"
#define PYTHON_PACKAGES "*-packages/*"

/* ---- Words in the program's own names, which are weaker evidence ---- */

#define WORDS_OF_TAKING "pop take dequeue get next recv receive poll fetch"
#define WORDS_OF_PUTTING "put push enqueue offer submit produce producer publish"
#define WORDS_OF_BORROWING "borrow checkout lease"
#define WORDS_OF_GETTING "get take acquire obtain reserve wait alloc"
#define WORDS_OF_POOLS "pool connpool conn connection connections slot permit semaphore weighted"
#define WORDS_OF_WORK "work job jobs task tasks event events item message"
#define WORDS_OF_WORKERS                                                                           \
	"worker workers consumer consume background bg idle daemon dispatcher loop maintenance"
#define WORDS_OF_REQUESTS "request query transaction handle"
#define WORDS_OF_CONNECTIONS "conn connection connections client session"
#define WORDS_OF_WAITING "wait await park block cond condvar futex timedwait sleep nap"
#define WORDS_OF_LOCKING "lock trylock spinlock acquire"
/* The names of condition variables. */
#define OBJECTS_OF_PUTTING "*not_full* *notfull* *nonfull* *non_full* *space* *has_room* *can_p*"
#define OBJECTS_OF_TAKING "*not_empty* *notempty* *nonempty* *non_empty*"
