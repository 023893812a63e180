#!/usr/bin/env bash
# truth: A Perl backup script starts tar with open3 and reads its stdout to the end before touching stderr. tar's verbose listing has filled the stderr pipe, so tar waits to write and Perl waits to read, for ever.
# state: hung
# names: -
mkdir data
(cd data && seq -f 'customer-invoice-archive-for-the-financial-year-2023-scanned-document-number-%06g.pdf' 1500 | xargs touch)
cat > backup.pl <<'E'
use strict; use IPC::Open3; use Symbol 'gensym';
sub archive_directory {
  my $pid = open3(my $in, my $out, my $err = gensym, 'tar', 'cvf', '-', shift);
  close $in;
  open my $dest, '>', 'backup.tar' or die $!;
  while (read $out, my $buf, 65536) { print $dest $buf }
  my @listing = <$err>;
  waitpid $pid, 0;
  return scalar @listing;
}
print STDERR archive_directory('data'), " files saved\n";
E
perl backup.pl & P=$!
sleep 0.7
echo "READY $P"
wait
