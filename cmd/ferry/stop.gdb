# What gdb does after it has attached at a finding of ferry check.

# The checker follows accesses by SIGSEGV and SIGTRAP, which gdb would take for itself. So the program runs on without it.
define hook-continue
  quit
end

python
import re

class RefuseStep(gdb.Command):
    """Say why the program cannot be stepped at a finding."""

    def invoke(self, argument, from_tty):
        raise gdb.GdbError("ferry: the program cannot be stepped here. Use continue to run to the next finding, or kill.")

RefuseStep("ferry-refuse-step", gdb.COMMAND_NONE)
for command in "next step nexti stepi finish until advance".split():
    gdb.execute(f"define hook-{command}\nferry-refuse-step\nend")

# Select the innermost frame that is the program's.
frame = gdb.newest_frame()
while frame and re.search(r"/lib(omptarget|omp|c)\.so[^/]*$", gdb.solib_name(frame.pc()) or ""):
    frame = frame.older()
if frame:
    frame.select()
    gdb.execute("frame")
end
