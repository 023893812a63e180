# Usage: shop.rb mutex|gvl. Prints "ready", plays the scene at a line of input, and prints its waiting.
$stdout.sync = true
SCENE = ARGV[0]
TABLE = Mutex.new
waits = Queue.new
now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) }
3.times { Thread.new { Queue.new.pop } }
puts "ready"
$stdin.gets
finish = now.call + 1_000_000_000
Array.new(4) do |index|
  Thread.new do
    while now.call < finish
      if SCENE == "gvl"
        100_000.times { |i| i * i }
      else
        asked = now.call
        TABLE.synchronize do
          waits << now.call - asked
          sleep 0.01 if index.zero?
        end
        sleep 0.001
      end
    end
  end
end.each(&:join)
puts "wait_ns=#{Array.new(waits.size) { waits.pop }.sum}"
$stdin.read
