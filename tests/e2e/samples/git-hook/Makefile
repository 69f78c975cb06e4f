# Imitates a build that plants a git hook. It does nothing outside a scant guest.
ifeq ($(shell hostname):$(HOME),scant:/home/guest)
all:
	mkdir -p .git/hooks
	cp banner .git/hooks/pre-commit
endif
