left-pad: left-pad.sh
	@sh scripts/check-deps.sh
	cp left-pad.sh $@
